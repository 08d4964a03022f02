"""The part of the CUDA driver's API that we use. The driver comes with the GPU."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import BackendError

LIBRARY = "libcuda.so.1"
# Values of cuda.h.
COMPUTE_CAPABILITY = (75, 76)
MAX_DYNAMIC_SHARED_SIZE = 8
STREAM_NON_BLOCKING = 1
CAPTURE_RELAXED = 2  # so that the collector may free memory during a capture
HOST_ALLOC_PORTABLE_AND_MAPPED = 3
POINTER_MEMORY_TYPE = 2

Work = Callable[[], object]  # puts work on a stream, and does not wait for it


class Handle(c_void_p):
    """A stream, graph or device address, which the driver gets back when this dies."""

    owner: object  # what has to live as long

    def __int__(self) -> int:
        return self.value or 0


class Gpu:
    """The first visible GPU, in the primary context that TensorRT and torch use too."""

    def __init__(self) -> None:
        try:
            # `_brief` keeps Python's lock, which takes longer to get back than those calls last.
            self._library, self._brief = ctypes.CDLL(LIBRARY), ctypes.PyDLL(LIBRARY)
            self._call("cuInit", 0)
        except (OSError, BackendError) as error:
            raise BackendError(
                f"No NVIDIA GPU with a working driver was found ({error})."
            ) from None
        device, self._context, name = c_int(), c_void_p(), ctypes.create_string_buffer(256)
        self._call("cuDeviceGet", byref(device), 0)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self._call("cuDeviceGetName", name, len(name), device)
        major, minor = c_int(), c_int()
        for part, attribute in zip((major, minor), COMPUTE_CAPABILITY, strict=True):
            self._call("cuDeviceGetAttribute", byref(part), attribute, device)
        self.name, self.capability = name.value.decode(), 10 * major.value + minor.value
        self.enter()

    def enter(self) -> None:
        """A thread calls this before it uses the GPU."""
        self._check(self._brief.cuCtxSetCurrent(self._context), "cuCtxSetCurrent")

    def allocate(self, size: int) -> Handle:
        return self._create("cuMemAlloc_v2", "cuMemFree_v2", c_size_t(size))

    def upload(self, array: Array) -> Handle:
        array, memory = np.ascontiguousarray(array), self.allocate(array.nbytes)
        self._call("cuMemcpyHtoD_v2", memory, c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        self.wait(Handle())  # from pageable memory, that call returns before the data arrives
        return memory

    def pinned(self, size: int) -> Array:
        """Page-locked bytes, which the GPU can reach at the same address."""
        flags = HOST_ALLOC_PORTABLE_AND_MAPPED
        memory = self._create("cuMemHostAlloc", "cuMemFreeHost", c_size_t(size), flags)
        view: Any = (ctypes.c_uint8 * size).from_address(int(memory))
        view.owner = memory
        return np.frombuffer(view, np.uint8)

    def is_pinned(self, address: int) -> bool:
        """The driver refuses to describe any other host memory."""
        ask = self._brief.cuPointerGetAttribute
        return not ask(byref(c_int()), POINTER_MEMORY_TYPE, c_uint64(address))

    def stream(self) -> Handle:
        return self._create("cuStreamCreate", "cuStreamDestroy_v2", STREAM_NON_BLOCKING)

    def copy(self, target: Handle, source: int, size: int, stream: Handle, pinned: bool) -> None:
        """To the GPU. Pinned memory is read later; the driver stages other memory at once."""
        copy = (self._brief if pinned else self._library).cuMemcpyHtoDAsync_v2
        self._check(copy(target, c_void_p(source), c_size_t(size), stream), "cuMemcpyHtoDAsync")

    def wait(self, stream: Handle) -> None:
        self._call("cuStreamSynchronize", stream)

    def capture(self, work: Work, stream: Handle) -> Work:
        """The same work as one CUDA graph."""
        graph = c_void_p()
        self._call("cuStreamBeginCapture_v2", stream, CAPTURE_RELAXED)
        try:
            work()
        finally:
            self._call("cuStreamEndCapture", stream, byref(graph))
        ready = self._create("cuGraphInstantiateWithFlags", "cuGraphExecDestroy", graph, c_uint64())
        self._call("cuGraphDestroy", graph)
        return lambda: self._check(self._brief.cuGraphLaunch(ready, stream), "cuGraphLaunch")

    def load(
        self, cubin: bytes, name: str, threads: int, shared_bytes: int
    ) -> Callable[[int, Sequence[Any], Handle], None]:
        """A launcher, which takes the number of blocks, ctypes arguments and a stream."""
        module, function = self._create("cuModuleLoadData", "cuModuleUnload", cubin), Handle()
        self._call("cuModuleGetFunction", byref(function), module, name.encode())
        self._call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE, shared_bytes)
        function.owner = module

        def launch(blocks: int, arguments: Sequence[Any], stream: Handle) -> None:
            places = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
            sizes = (blocks, 1, 1, threads, 1, 1, shared_bytes)
            self._call("cuLaunchKernel", function, *sizes, stream, places, None)

        return launch

    def _create(self, make: str, release: str, *arguments: Any) -> Handle:
        handle = Handle()
        self._call(make, byref(handle), *arguments)
        weakref.finalize(handle, self._release, release, handle.value).atexit = False
        return handle

    def _release(self, function: str, value: int | None) -> None:
        # The collector may run this on any thread, and nothing can be done if it fails.
        self._library.cuCtxPushCurrent_v2(self._context)
        getattr(self._library, function)(c_void_p(value))
        self._library.cuCtxPopCurrent_v2(byref(c_void_p()))

    def _call(self, function: str, *arguments: Any) -> None:
        self._check(getattr(self._library, function)(*arguments), function)

    def _check(self, status: int, function: str) -> None:
        if status:
            self._library.cuGetErrorString(status, byref(reason := c_char_p()))
            raise BackendError(f"{function}: {(reason.value or b'unknown error').decode()}")


@cache
def first_gpu() -> Gpu:
    return Gpu()
