"""The GPU's memory, streams and graphs, through NVIDIA's bindings for the CUDA driver."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import BackendError

DRIVER_LIBRARY = "libcuda.so.1"

Work = Callable[[], object]  # puts work on a stream, and does not wait for it


class Handle(ctypes.c_void_p):
    """A stream, graph or device address. The driver frees it when this object is collected."""

    owner: object  # an object that must stay alive as long as this handle
    native: Any = None  # the bindings' own object, which they accept twice as fast as a number

    def __int__(self) -> int:
        return self.value or 0


class Gpu:
    """The first visible GPU, in the primary context that TensorRT and torch use too."""

    def __init__(self) -> None:
        try:
            ctypes.CDLL(DRIVER_LIBRARY)  # without it, importing the bindings would waste 70 ms
            from cuda.bindings import driver

            self._cuda = cuda = driver
            self._call(cuda.cuInit, 0)
        except Exception as error:  # the bindings may be missing, or too new for the driver
            raise BackendError(
                f"No NVIDIA GPU with a working driver was found ({error})."
            ) from None
        device, attribute = self._call(cuda.cuDeviceGet, 0), cuda.CUdevice_attribute
        self._context = self._call(cuda.cuDevicePrimaryCtxRetain, device)
        self.name: str = self._call(cuda.cuDeviceGetName, 256, device).split(b"\0")[0].decode()
        major, minor = (
            self._call(cuda.cuDeviceGetAttribute, part, device)
            for part in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.capability: int = 10 * major + minor
        self.enter()

    def enter(self) -> None:
        """Make the GPU's context current. Each thread must call this before it uses the GPU."""
        self._call(self._cuda.cuCtxSetCurrent, self._context)

    def allocate(self, size: int) -> Handle:
        return self._create(self._cuda.cuMemAlloc, self._cuda.cuMemFree, size)

    def upload(self, array: Array) -> Handle:
        """Copy an array into new GPU memory, and wait until it has arrived."""
        memory = self.allocate(array.nbytes)
        self.write(memory, array)
        return memory

    def write(self, memory: Handle, array: Array) -> None:
        """Copy an array into GPU memory of its size, and wait until it has arrived."""
        array = np.ascontiguousarray(array)
        self._call(self._cuda.cuMemcpyHtoD, int(memory), array.ctypes.data, array.nbytes)
        self.wait(Handle())  # from pageable memory, that call returns before the data arrives

    def pinned(self, size: int) -> Array:
        """Allocate page-locked host bytes, which the GPU can reach at the same address."""
        cuda = self._cuda
        flags = cuda.CU_MEMHOSTALLOC_PORTABLE | cuda.CU_MEMHOSTALLOC_DEVICEMAP
        memory = self._create(cuda.cuMemHostAlloc, cuda.cuMemFreeHost, size, flags)
        view: Any = (ctypes.c_uint8 * size).from_address(int(memory))
        view.owner = memory
        return np.frombuffer(view, np.uint8)

    def is_pinned(self, address: int) -> bool:
        """Return whether a host address is pinned. The driver's query fails for any that is not."""
        memory_type = self._cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        return not self._cuda.cuPointerGetAttribute(memory_type, address)[0]

    def stream(self) -> Handle:
        flags = int(self._cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return self._create(self._cuda.cuStreamCreate, self._cuda.cuStreamDestroy, flags)

    def copy(self, target: Handle, source: int, size: int, stream: Handle, offset: int = 0) -> None:
        """Start a copy from a host address to `offset` bytes into the GPU memory `target`.

        The driver reads pinned memory later, but copies other memory to a buffer of its own at
        once.
        """
        place = int(target) + offset if offset else target.native
        self._call(self._cuda.cuMemcpyHtoDAsync, place, source, size, stream.native)

    def wait(self, stream: Handle) -> None:
        self._call(self._cuda.cuStreamSynchronize, stream.native or int(stream))

    def capture(self, work: Work, stream: Handle) -> Work:
        """Record `work` as one CUDA graph, and return a function that launches the graph."""
        cuda = self._cuda
        # The relaxed mode allows Python's garbage collector to free GPU memory during a capture.
        relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        self._call(cuda.cuStreamBeginCapture, int(stream), relaxed)
        try:
            work()
        finally:
            graph = self._call(cuda.cuStreamEndCapture, int(stream))
        ready = self._create(cuda.cuGraphInstantiate, cuda.cuGraphExecDestroy, graph, 0)
        self._call(cuda.cuGraphDestroy, graph)
        return lambda: self._call(cuda.cuGraphLaunch, ready.native, stream.native)

    def load(
        self, cubin: bytes, name: str, threads: int, shared_bytes: int
    ) -> Callable[[int, Sequence[Any], Handle], None]:
        """Load a compiled kernel, and return a function that launches it.

        That function takes the number of blocks, the kernel's ctypes arguments and a stream.
        """
        cuda = self._cuda
        module = self._create(cuda.cuModuleLoadData, cuda.cuModuleUnload, cubin)
        function = Handle(int(self._call(cuda.cuModuleGetFunction, int(module), name.encode())))
        function.owner = module
        shared = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._call(cuda.cuFuncSetAttribute, int(function), shared, shared_bytes)

        def launch(blocks: int, arguments: Sequence[Any], stream: Handle) -> None:
            pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
            sizes, parameters = (
                (blocks, 1, 1, threads, 1, 1, shared_bytes),
                ctypes.addressof(pointers),
            )
            self._call(cuda.cuLaunchKernel, int(function), *sizes, int(stream), parameters, 0)

        return launch

    def _create(self, make: Any, release: Any, *arguments: Any) -> Handle:
        handle = Handle(int(native := self._call(make, *arguments)))
        handle.native = native
        weakref.finalize(handle, self._release, release, int(handle)).atexit = False
        return handle

    def _release(self, release: Any, value: int) -> None:
        # The garbage collector may run this on any thread, and nothing can be done if it fails.
        self._cuda.cuCtxPushCurrent(self._context)
        release(value)
        self._cuda.cuCtxPopCurrent()

    def _call(self, function: Any, *arguments: Any) -> Any:
        """Call a driver function, raise BackendError if it fails, and return its result if any.

        The bindings return a tuple that holds a status and then the result.
        """
        returned = function(*arguments)
        if returned[0]:
            reason = self._cuda.cuGetErrorString(returned[0])[1] or b"unknown error"
            raise BackendError(f"{function.__name__}: {reason.decode()}")
        return returned[-1]


@cache
def first_gpu() -> Gpu:
    return Gpu()
