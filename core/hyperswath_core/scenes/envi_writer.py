"""Writing ENVI files, line by line."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.files import atomic_path
from hyperswath_core.scenes.envi import DATA_TYPES, INTERLEAVE_AXES


def envi_list(values: Sequence[Any] | Array) -> str:
    """Format values as an ENVI list. ENVI has no escapes, so its own punctuation becomes `_`."""
    return "{" + ", ".join(re.sub(r"[{},=\r\n]", "_", str(value)) for value in values) + "}"


def header_text(
    shape: tuple[int, ...], dtype: np.dtype[Any], interleave: str, extra: Mapping[str, str]
) -> str:
    fields = {
        "samples": shape[1],
        "lines": shape[0],
        "bands": shape[2],
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": DATA_TYPES[dtype.str[1:]],
        "interleave": interleave,
        "byte order": int(dtype.str[0] == ">"),
        **extra,
    }
    return "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())


@contextmanager
def envi_writer(
    header: Path, interleave: str, extra: Mapping[str, str]
) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends (lines, samples, bands), as BIL or BIP, to `NAME.img`.

    The header and data file appear under their final names only if the `with` block succeeds.
    """
    lines, last = 0, np.empty((0, 0, 0), np.float32)

    def append(block: Array) -> None:
        nonlocal lines, last
        file.write(np.ascontiguousarray(block.transpose(INTERLEAVE_AXES[interleave])).data)
        lines, last = lines + len(block), block

    with atomic_path(header) as text, atomic_path(header.with_suffix(".img")) as data:
        with data.open("wb") as file:
            yield append
        text.write_text(
            header_text((lines, *last.shape[1:]), last.dtype, interleave, extra), "utf-8"
        )
