"""Making a chunked or compressed cube readable in any order, in bounded memory."""

import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.mapped_files import track_mapping

BLOCK_BYTES = 32 << 20


def unpack(
    read: Callable[[slice, slice, slice], Array],
    shape: Sequence[int],
    chunk: Sequence[int],
    dtype: np.dtype[Any],
    progress: Progress,
) -> Array:
    """Copy a chunked cube into an array, reading each chunk once.

    `read` takes slices of lines, samples and bands. A cube larger than BLOCK_BYTES goes into a
    memory-mapped temporary file.
    """
    size = math.prod(shape) * dtype.itemsize
    if size <= BLOCK_BYTES:
        return read(*(slice(0, length) for length in shape))
    if size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise ValueError(
            f"unpacking it takes {size / 1e9:.1f} GB, which {tempfile.gettempdir()} does not have. "
            "Set TMPDIR to a folder that does."
        )
    block = list(chunk)
    for axis in (2, 1, 0):
        times = max(1, BLOCK_BYTES // (math.prod(block) * dtype.itemsize))
        block[axis] = min(shape[axis], block[axis] * times)
    blocks = list(product(*map(spans, shape, block)))
    with tempfile.TemporaryFile() as file:
        cube = track_mapping(np.memmap(file, dtype, "w+", shape=tuple(shape)))
    for done, where in enumerate(blocks, 1):
        cube[where] = read(*where)
        progress(done, len(blocks))
    return cube
