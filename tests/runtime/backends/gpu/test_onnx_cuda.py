"""What can be shown of ONNX Runtime's CUDA provider without it, and Context Mode with it."""

from types import SimpleNamespace

import numpy as np
import pytest

from hyperswath_bench.speed.workloads import random_student
from hyperswath_core.errors import BackendError
from hyperswath_core.model.model_file import load_model
from hyperswath_core.model.parity import probability_error
from hyperswath_runtime import detector
from hyperswath_runtime.backends import onnx_session
from hyperswath_runtime.backends.gpu.requirements import installed
from hyperswath_runtime.backends.onnx_session import CUDA, open_cuda_session
from hyperswath_runtime.backends.student_graph import student_graph
from hyperswath_runtime.detector import Detector
from support.gpu import engine_class, on_gpu
from support.stored import ADAPTIVE

CPU = "CPUExecutionProvider"


@pytest.mark.parametrize("name", [on_gpu("onnx-cuda"), "onnx-cuda on the host"])
def test_a_hypergraph_teacher_scores_as_on_the_cpu(name, monkeypatch, tmp_path):
    """Only such a teacher goes to the GPU, and only its scores are judged in probability."""
    kind, real = engine_class(name, monkeypatch, tmp_path), detector.backend_class
    monkeypatch.setattr(detector, "backend_class", lambda n: kind if n == "onnx" else real(n))
    model, cube = load_model(ADAPTIVE / "adaptive.hsw"), np.load(ADAPTIVE / "scene.npy")
    ours, cpu = (Detector(model, backend=n) for n in ("onnx", "numba"))
    assert ours.context_mode.tile_side > cpu.context_mode.tile_side
    error = probability_error(ours.context(cube), cpu.context(cube))
    assert error < 10 * model.vectors["context"].tolerance


def test_a_graph_whose_products_fell_to_the_cpu_is_refused(monkeypatch):
    runtime = onnx_session._runtime()

    class OnTheCpu(runtime.InferenceSession):
        def __init__(self, graph, options, providers, **settings):
            super().__init__(graph, options, [CPU], **settings)

        def get_providers(self):
            return [CUDA, CPU]

    monkeypatch.setattr(runtime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(runtime, "preload_dlls", lambda: None)
    monkeypatch.setattr(runtime, "InferenceSession", OnTheCpu)
    with pytest.raises(BackendError, match=r"would run .*Gemm.* on the CPU"):
        open_cuda_session(student_graph(random_student(4)).SerializeToString(), shapes=True)


@pytest.mark.skipif(installed("onnx-cuda"), reason="this is about the CPU package")
def test_the_cpu_package_is_named_as_the_cause():
    with pytest.raises(BackendError, match="make onnx-cuda"):
        open_cuda_session(b"")


@pytest.mark.parametrize("first", [CUDA, CPU])
def test_tf32_and_every_fall_to_the_cpu_are_off(first, monkeypatch):
    runtime, seen = onnx_session._runtime(), {}

    def session(graph, options, providers, enable_fallback):
        strict = options.get_session_config_entry("session.disable_cpu_ep_fallback")
        seen.update(providers=providers, strict=strict, retry=enable_fallback)
        return SimpleNamespace(get_providers=lambda: [first], disable_fallback=lambda: None)

    monkeypatch.setattr(runtime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(runtime, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(runtime, "InferenceSession", session)
    if first == CPU:
        with pytest.raises(BackendError, match="did not load"):
            open_cuda_session(b"")
    else:
        open_cuda_session(b"")
    assert seen == {"providers": [(CUDA, {"use_tf32": "0"})], "strict": "1", "retry": 0}
