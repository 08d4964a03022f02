"""The files that we have mapped into memory, so that a long-lived process can let go of them."""

import mmap
import threading
from typing import Any
from weakref import WeakSet

import numpy as np

from hyperswath_core.arrays import Array

_mappings: WeakSet[Any] = WeakSet()
_lock = threading.Lock()


def track_mapping(array: "np.memmap[Any, Any]") -> Array:
    """A plain view of a mapped file, which must not be copy-on-write."""
    with _lock:
        _mappings.add(array.base)
    return np.asarray(array)


def release_pages() -> None:
    """Take their pages out of the resident set. They stay cached, and come back when touched."""
    with _lock:
        mappings = list(_mappings)
    for mapping in mappings if hasattr(mmap, "MADV_DONTNEED") else ():
        mapping.madvise(mmap.MADV_DONTNEED)
