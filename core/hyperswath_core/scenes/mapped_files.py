"""Tracking memory-mapped files, so that a long-lived process can release their pages."""

import mmap
import threading
from typing import Any
from weakref import WeakSet

import numpy as np

from hyperswath_core.arrays import Array

_mappings: WeakSet[Any] = WeakSet()
_lock = threading.Lock()


def track_mapping(array: "np.memmap[Any, Any]") -> Array:
    """Register a memmap for `release_pages`, and return it as a plain array.

    The mapping must not be copy-on-write, since releasing its pages would discard the changes.
    """
    with _lock:
        _mappings.add(array.base)
    return np.asarray(array)


def release_pages() -> None:
    """Drop all tracked files' pages from resident memory. They stay cached and reload on use."""
    with _lock:
        mappings = list(_mappings)
    for mapping in mappings if hasattr(mmap, "MADV_DONTNEED") else ():
        mapping.madvise(mmap.MADV_DONTNEED)
