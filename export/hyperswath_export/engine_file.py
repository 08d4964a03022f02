"""Exporting the student, which is Pixel Mode's network, as a TensorRT engine."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.errors import BackendError
from hyperswath_core.extras import install_advice
from hyperswath_core.files import atomic_path
from hyperswath_core.model.model import Model
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_runtime.backends.base import BATCH_PIXELS
from hyperswath_runtime.backends.gpu.driver import Gpu, first_gpu
from hyperswath_runtime.backends.gpu.failures import as_backend_error
from hyperswath_runtime.backends.gpu.graph_backend import Tensor
from hyperswath_runtime.backends.gpu.requirements import gpu_name
from hyperswath_runtime.backends.gpu.tensorrt_engine import RTX, Engine, build_plan, load_tensorrt
from hyperswath_runtime.backends.student_graph import student_graph

RTX_4090_CAPABILITY = 89


@dataclass(frozen=True)
class ExportedEngine:
    runtime: str  # the name and version of the TensorRT package that can load the engine
    capability: int  # the compute capability that the engine was built for
    # The error in log-odds on the test vectors; None if no such GPU was present.
    error: float | None


def export_engine(model: Model, path: Path, capability: int | None = None) -> ExportedEngine:
    """Write an engine for a compute capability: by default this GPU's, or else an RTX 4090's.

    The engine is checked against the model's test vectors only if such a GPU is present.
    """
    gpu, trt = first_gpu() if gpu_name() else None, load_tensorrt()
    capability = capability or (gpu.capability if gpu else RTX_4090_CAPABILITY)
    if gpu and gpu.capability == capability:
        gpu.enter()
    elif find_spec(RTX):
        gpu, trt = None, load_tensorrt([RTX])
    else:
        raise BackendError(
            f"TensorRT builds only for a GPU that is present, and no sm_{capability} GPU is. "
            f"TensorRT-RTX needs none. {install_advice('tensorrt-rtx')}"
        )
    graph = student_graph(model.student, model.classes).SerializeToString()
    plan = build_plan(trt, graph, "spectra", (BATCH_PIXELS, model.student.bands), capability)
    error = _verify(trt, plan, gpu, model.vectors["pixel"]) if gpu else None
    with atomic_path(path) as scratch:
        scratch.write_bytes(plan)
    return ExportedEngine(f"{trt.__name__} {trt.__version__}", capability, error)


@as_backend_error("TensorRT cannot run the engine")
def _verify(trt: Any, plan: bytes, gpu: Gpu, vectors: ModelTestVectors) -> float:
    stream, spectra = gpu.stream(), gpu.upload(vectors.inputs)
    scores = gpu.pinned(4 * vectors.scores.size).view(np.float32).reshape(vectors.scores.shape)
    engine = Engine(trt, plan, stream)
    engine(
        {"spectra": Tensor(int(spectra), vectors.inputs.shape)},
        {"score": Tensor(scores.ctypes.data, scores.shape)},
    )
    gpu.wait(stream)
    return vectors.verify(scores, "The TensorRT engine")
