"""Opening an ONNX Runtime session."""

import os
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from hyperswath_core.errors import BackendError

CUDA = "CUDAExecutionProvider"


def open_session(graph: bytes, threads: int) -> Any:
    options = session_options({})
    options.intra_op_num_threads = threads
    return _runtime().InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def open_cuda_session(graph: bytes, sizes: Mapping[str, int], stream: int | None = None) -> Any:
    """Every operator runs on the GPU in true FP32, or this raises."""
    runtime, options = _runtime(), session_options(sizes)
    if CUDA not in runtime.get_available_providers():
        raise BackendError(
            "ONNX Runtime has no CUDA provider: the onnxruntime package has overwritten "
            "onnxruntime-gpu. In Hyperswath's folder, run: make onnx-cuda"
        )
    if hasattr(runtime, "preload_dlls"):  # from 1.21; it finds the CUDA libraries that pip brought
        runtime.preload_dlls()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"use_tf32": "0"} | ({"user_compute_stream": str(stream)} if stream else {})
    try:
        session = runtime.InferenceSession(graph, options, [(CUDA, settings)], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors have no narrower base in common
        raise BackendError(f"ONNX Runtime cannot run this on the GPU: {error}") from error
    if session.get_providers()[0] != CUDA:
        raise BackendError("ONNX Runtime's CUDA provider did not load; are its libraries there?")
    session.disable_fallback()
    return session


def session_options(sizes: Mapping[str, int]) -> Any:
    """`sizes` fixes those axes of the graph's inputs."""
    options = _runtime().SessionOptions()
    options.log_severity_level = 3
    for axis, size in sizes.items():
        options.add_free_dimension_override_by_name(axis, size)
    return options


def _runtime() -> ModuleType:
    # The Linux wheels send telemetry unless this is set before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")
