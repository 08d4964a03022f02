"""Checking what each GPU back end needs, without importing its libraries."""

import os
import shlex
import sys
from importlib.metadata import distributions
from importlib.util import find_spec

from hyperswath_core.errors import BackendError
from hyperswath_core.extras import install_advice
from hyperswath_runtime.backends.gpu.driver import first_gpu

# The GPU back ends, the fastest first. Each maps to the software that it is built on, and the pip
# extra that installs that software.
SOFTWARE = {
    "triton": ("Triton", "triton"),
    "tensorrt": ("TensorRT or TensorRT-RTX", "tensorrt-rtx"),
    "onnx-cuda": ("onnxruntime-gpu", None),
}
GPU_ORDER = tuple(SOFTWARE)
TENSORRT_MODULES = ("tensorrt", "tensorrt_rtx")


def gpu_name() -> str | None:
    try:
        return first_gpu().name
    except BackendError:
        return None


def installed(backend: str) -> bool:
    if backend == "onnx-cuda":  # onnxruntime-gpu and onnxruntime have the same module name
        return any(distributions(name="onnxruntime-gpu"))
    return any(map(find_spec, TENSORRT_MODULES if backend == "tensorrt" else [backend]))


def how_to_install(backend: str) -> str:
    software, extra = SOFTWARE[backend]
    if extra:
        return f"{software} is not installed. {install_advice(extra)}"
    command = shlex.join([sys.executable, "-m", f"{__package__}.onnx_cuda_install"])
    return (
        f"{software} is not installed (in a checkout: make onnx-cuda). From anywhere, run:\n"
        f"{command}"
    )


def require(backend: str) -> None:
    """Raise a BackendError that names everything the back end lacks, if it lacks anything."""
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
