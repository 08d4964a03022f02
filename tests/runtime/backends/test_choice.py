"""Which back end starts, and what is said about one that cannot."""

import logging
import subprocess
import sys
from dataclasses import replace

import pytest

from hyperswath_bench.speed.workloads import random_model
from hyperswath_core.errors import BackendError
from hyperswath_core.model.model_file import save_model
from hyperswath_runtime.backends import choice
from hyperswath_runtime.backends.gpu import requirements
from hyperswath_runtime.detector import Detector
from support.commands import hyperswath
from support.gpu import CHECKOUT, GPU_ENGINES, engine_class, needs_gpu, needs_no_gpu, needs_tool


@needs_no_gpu
@pytest.mark.parametrize("name", requirements.GPU_ORDER)
def test_a_named_back_end_says_all_that_is_missing(name, monkeypatch):
    monkeypatch.setattr(requirements, "installed", lambda _: True)
    with pytest.raises(BackendError, match=rf"{name} back end cannot run. No NVIDIA GPU.*\)\.$"):
        Detector(random_model(4), backend=name)
    monkeypatch.setattr(requirements, "installed", lambda _: False)
    with pytest.raises(BackendError, match=r"No NVIDIA GPU.*not installed.*run:\s.*install"):
        Detector(random_model(4), backend=name)


@pytest.mark.parametrize("name", GPU_ENGINES)
def test_a_back_end_that_is_off_refuses_to_start(name, monkeypatch, tmp_path):
    kind, model = engine_class(name, monkeypatch, tmp_path), random_model(8)
    monkeypatch.setattr(choice, "backend_class", lambda _: kind)
    assert choice.choose_backend(name, model) == name
    vectors = replace(model.vectors["pixel"], scores=model.vectors["pixel"].scores + 4e-4)
    with pytest.raises(BackendError, match="test vectors"):
        choice.choose_backend(name, replace(model, vectors={"pixel": vectors}))


@needs_no_gpu
def test_auto_passes_over_a_gpu_back_end_that_fails(monkeypatch, caplog):
    monkeypatch.setattr(choice, "gpu_name", lambda: "a GPU")
    monkeypatch.setattr(choice, "installed", lambda name: name == "tensorrt")
    with caplog.at_level(logging.INFO):
        assert choice.choose_backend("auto", random_model(4)) == "numba"
    assert "The tensorrt back end cannot run" in caplog.text
    assert "Using the numba back end" in caplog.text


@needs_gpu
@needs_tool("triton")
def test_auto_takes_the_gpu():
    assert Detector(random_model(4)).backend == "triton"


@pytest.mark.parametrize(
    ("chosen", "loaded"),
    [
        pytest.param("numba", [], marks=needs_no_gpu),
        pytest.param("triton", ["triton"], marks=[needs_gpu, needs_tool("triton")]),
    ],
)
def test_only_what_is_used_is_loaded(chosen, loaded, tmp_path):
    save_model(random_model(4), tmp_path / "model.hsw")
    code = """
import sys, hyperswath
print(hyperswath.Detector.load(sys.argv[1]).backend)
print(*{"torch", "triton", "tensorrt", "tensorrt_rtx"} & set(sys.modules))
"""
    command = [sys.executable, "-c", code, tmp_path / "model.hsw"]
    assert subprocess.check_output(command, env=CHECKOUT, text=True).split() == [chosen, *loaded]


@needs_no_gpu
def test_the_benchmark_says_that_there_is_no_gpu(tmp_path):
    assert "No NVIDIA GPU" in hyperswath("bench", "gpu", fails=True, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
