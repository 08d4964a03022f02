"""What each GPU back end needs, found out without loading any of it."""

import os
from importlib.metadata import distributions
from importlib.util import find_spec

from hyperswath_core.errors import BackendError
from hyperswath_runtime.backends.gpu.driver import first_gpu

# The fastest first: what it is built on, and the command that installs that.
SOFTWARE = {
    "triton": ("Triton", "pip install '.[triton]'"),
    "tensorrt": ("TensorRT or TensorRT-RTX", "pip install '.[tensorrt-rtx]'"),
    "onnx-cuda": ("onnxruntime-gpu", "make onnx-cuda"),
}
GPU_ORDER = tuple(SOFTWARE)
TENSORRT_MODULES = ("tensorrt", "tensorrt_rtx")


def gpu_name() -> str | None:
    try:
        return first_gpu().name
    except BackendError:
        return None


def installed(backend: str) -> bool:
    if backend == "onnx-cuda":  # its module has the name of the CPU package's
        return any(distributions(name="onnxruntime-gpu"))
    return any(map(find_spec, TENSORRT_MODULES if backend == "tensorrt" else [backend]))


def how_to_install(backend: str) -> str:
    software, command = SOFTWARE[backend]
    return f"{software} is not installed; in Hyperswath's folder, run: {command}"


def require(backend: str) -> None:
    """Raise BackendError, naming all that is missing."""
    missing = []
    if backend != "triton" or os.environ.get("TRITON_INTERPRET") != "1":
        try:
            first_gpu()
        except BackendError as error:
            missing.append(str(error))
    if not installed(backend):
        missing.append(how_to_install(backend))
    if missing:
        raise BackendError(" ".join([f"The {backend} back end cannot run.", *missing]))
