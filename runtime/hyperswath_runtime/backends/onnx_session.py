"""Opening an ONNX Runtime session."""

import os
import platform
import subprocess
import sys
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from hyperswath_core.errors import BackendError

CUDA = "CUDAExecutionProvider"
# ONNX Runtime keeps arithmetic on tensor shapes on the CPU by design, so its own option to forbid
# any fallback to the CPU would reject the teacher (the Context Mode network). We allow only these
# operators, which such arithmetic is made of, to run on the CPU.
SHAPE_OPERATORS = {"Add", "Cast", "Concat", "Div", "Equal", "Expand", "Floor", "Gather", "Identity"}
SHAPE_OPERATORS |= {"Mod", "Mul", "Reshape", "Slice", "Squeeze", "Sub", "Unsqueeze", "Where"}
TRIAL_IMPORT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.path[:] = sys.argv[1:]
import onnxruntime
"""


def check_import() -> None:
    """Raise BackendError if importing ONNX Runtime would fail, or would kill this process.

    Some releases abort as they load on a Jetson that has cores switched off. No `except` can catch
    that, so a child process tries first.
    """
    if "onnxruntime" not in sys.modules and (reason := _import_failure()):
        raise BackendError(f"ONNX Runtime cannot be imported here: {reason}")


def open_session(graph: bytes, threads: int) -> Any:
    """Open a session that runs a serialised graph on the CPU."""
    options = _options()
    options.intra_op_num_threads = threads
    return _runtime().InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def open_cuda_session(graph: bytes, stream: int | None = None, shapes: bool = False) -> Any:
    """Open a session in which every operator runs on the GPU in true FP32, or raise BackendError.

    If `shapes` is true, the operators in SHAPE_OPERATORS may run on the CPU.
    """
    runtime, options = _runtime(), _options()
    if CUDA not in runtime.get_available_providers():
        raise BackendError(
            "ONNX Runtime has no CUDA provider: the onnxruntime package has overwritten "
            "onnxruntime-gpu. In Hyperswath's folder, run: make onnx-cuda"
        )
    runtime.set_default_logger_severity(3)  # it warns of every ScatterND, though ours are safe
    runtime.preload_dlls()  # loads the CUDA libraries that pip installed
    option = "record_ep_graph_assignment_info" if shapes else "disable_cpu_ep_fallback"
    options.add_session_config_entry(f"session.{option}", "1")
    settings = {"use_tf32": "0"} | ({"user_compute_stream": str(stream)} if stream else {})
    try:
        session = runtime.InferenceSession(graph, options, [(CUDA, settings)], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise BackendError(f"ONNX Runtime cannot run this on the GPU: {error}") from error
    if session.get_providers()[0] != CUDA:
        raise BackendError("ONNX Runtime's CUDA provider did not load; are its libraries there?")
    if shapes and (on_cpu := sorted(_operators_off_gpu(session) - SHAPE_OPERATORS)):
        raise BackendError(f"ONNX Runtime would run {', '.join(on_cpu)} on the CPU.")
    session.disable_fallback()
    return session


def _operators_off_gpu(session: Any) -> set[str]:
    parts = session.get_provider_graph_assignment_info()
    return {node.op_type for part in parts if part.ep_name != CUDA for node in part.get_nodes()}


def _options() -> Any:
    options = _runtime().SessionOptions()
    options.log_severity_level = 3
    return options


def _runtime() -> ModuleType:
    if platform.machine() == "aarch64":  # elsewhere the trial would only slow Context Mode's start
        check_import()
    _turn_telemetry_off()
    return import_module("onnxruntime")


@cache
def _import_failure() -> str | None:
    _turn_telemetry_off()
    command = [sys.executable, "-c", TRIAL_IMPORT, *map(str, sys.path)]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if trial.returncode < 0:
        return (
            f"it kills the process (signal {-trial.returncode}). Releases 1.21 to 1.24.2 can do so "
            "on a Jetson that has cores switched off; switch them on, or install another release."
        )
    last_line = trial.stderr.strip().rpartition("\n")[2]
    return (last_line or "it exits.") if trial.returncode else None


def _turn_telemetry_off() -> None:
    # The Linux wheels send telemetry unless this is set before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
