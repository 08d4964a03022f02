"""Arrays that kernels read by their address."""

import math
from collections.abc import Sequence

import numpy as np

from hyperswath_core.arrays import Array

CACHE_LINE = 64  # bytes


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def line_addresses(parts: Sequence[Array]) -> Array:
    """Return the address of each line in consecutive blocks of lines."""
    starts = [address(part) + part.strides[0] * np.arange(len(part)) for part in parts]
    return starts[0] if len(starts) == 1 else np.concatenate(starts)


def aligned(*shape: int, dtype: type = np.float64) -> Array:
    """Return an empty array that starts on a cache line."""
    room: Array = np.empty(math.prod(shape) + CACHE_LINE, dtype)
    start = -address(room) % CACHE_LINE // room.itemsize
    return room[start : start + math.prod(shape)].reshape(shape)


def aligned_floats(array: Array) -> Array:
    """Return a float32 copy that starts on a cache line."""
    copy = aligned(*array.shape, dtype=np.float32)
    copy[...] = array
    return copy


def with_zero_rows(array: Array, multiple: int) -> Array:
    """Return the array with rows of zeros added, so that its length is a multiple of `multiple`."""
    return np.concatenate(
        [array, np.zeros((-len(array) % multiple, *array.shape[1:]), array.dtype)]
    )
