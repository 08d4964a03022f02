"""A stand-in for the GPU that uses host memory, for Triton's interpreter."""

import ctypes
from weakref import WeakValueDictionary

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, Work


class HostDevice(Gpu):
    """A `Gpu` that does all its work immediately, so that there is never anything to wait for."""

    def __init__(self) -> None:
        self.name, self.capability = "host", 0
        self._pinned = WeakValueDictionary[int, Array]()

    def enter(self) -> None:
        pass

    def allocate(self, size: int) -> Handle:
        room = _unwritten(size)
        memory = Handle(room.ctypes.data)
        memory.owner = room
        return memory

    def write(self, memory: Handle, array: Array) -> None:
        ctypes.memmove(memory, array.tobytes(), array.nbytes)

    def pinned(self, size: int) -> Array:
        memory = _unwritten(size)
        self._pinned[memory.ctypes.data] = memory
        return memory

    def is_pinned(self, address: int) -> bool:
        return any(0 <= address - at < len(x) for at, x in list(self._pinned.items()))

    def stream(self) -> Handle:
        return Handle()

    def copy(self, target: Handle, source: int, size: int, stream: Handle, offset: int = 0) -> None:
        ctypes.memmove(int(target) + offset, source, size)

    def wait(self, stream: Handle) -> None:
        pass

    def capture(self, work: Work, stream: Handle) -> Work:
        return work


def _unwritten(size: int) -> Array:
    return np.full(size, 255, np.uint8)  # reads as NaN, which exposes a read before a write
