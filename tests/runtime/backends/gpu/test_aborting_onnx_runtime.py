"""Pixel Mode where importing ONNX Runtime kills the process, as it can on a Jetson."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from hyperswath_core.model.model_file import save_model
from support.commands import COMMAND, hyperswath
from support.gpu import CHECKOUT, needs_no_gpu, needs_tool

ABORT = "import os, pathlib; pathlib.Path(__file__).with_name('imported').touch(); os.abort()"
# A Jetson with onnxruntime-gpu, and a TensorRT that works if the second argument says so. NumPy
# and ONNX's own evaluator stand in for the GPU.
JETSON = """
import sys, types, numpy, onnx.reference, hyperswath
from hyperswath_runtime.backends import choice
from hyperswath_runtime.backends.gpu import backend, host_device, tensorrt_backend
from support import tensorrt_stand_in

def session(graph, threads):
    run = onnx.reference.ReferenceEvaluator(graph := onnx.load_from_string(graph)).run
    kinds = {1: "tensor(float)", 2: "tensor(uint8)"}
    inputs = [
        types.SimpleNamespace(name=x.name, type=kinds[x.type.tensor_type.elem_type])
        for x in graph.graph.input
    ]
    outputs = graph.graph.output
    return types.SimpleNamespace(run=run, get_inputs=lambda: inputs, get_outputs=lambda: outputs)

tensorrt_stand_in.open_session = session
trt = tensorrt_stand_in.StandIn()
if sys.argv[2] != "tensorrt":
    trt.Builder = None
tensorrt_backend.load_tensorrt = lambda: trt
backend.first_gpu = host_device.HostDevice
choice.gpu_name, choice.require = lambda: "Orin", lambda name: None
choice.installed = lambda name: name != "triton"
detector = hyperswath.Detector.load(sys.argv[1])
assert numpy.isfinite(detector.score(numpy.load("cube.npy"))).all()
print(detector.backend)
"""


@pytest.fixture
def jetson(tmp_path):
    """The options of a child process in which ONNX Runtime aborts."""
    (tmp_path / "onnxruntime.py").write_text(ABORT)
    path = os.pathsep.join([str(tmp_path), CHECKOUT["PYTHONPATH"]])
    return {
        "cwd": tmp_path,
        "env": CHECKOUT | {"PYTHONPATH": path, "XDG_CACHE_HOME": str(tmp_path)},
    }


@pytest.fixture
def files(adaptive_model_path, survey):
    references = [f"--{name}={survey / name}.hdr" for name in ("dark", "white")]
    return adaptive_model_path, survey / "flight.hdr", references


@needs_no_gpu
@pytest.mark.parametrize(
    "name", ["auto", pytest.param("triton", marks=[needs_tool("triton"), pytest.mark.slow])]
)
def test_detect_never_imports_it(name, jetson, files, tmp_path):
    model, scene, references = files
    jetson["env"]["TRITON_INTERPRET"] = "1"
    hyperswath("detect", model, scene, *references, "--backend", name, "-o", "out", **jetson)
    assert (tmp_path / "out/scores.img").exists()
    assert not (tmp_path / "imported").exists()


@needs_no_gpu
def test_run_never_imports_it(jetson, files, tmp_path):
    model, scene, references = files
    with TemporaryDirectory() as short:
        lines = f"ipc://{short}/lines"
        words = "run", model, *references, "--lossless", "--once", "--input", lines, "-o", "out"
        with subprocess.Popen([*COMMAND, *words], **jetson) as runtime:
            try:
                hyperswath("replay", scene, "--to", lines, "--timeout=120", **jetson)
                assert runtime.wait(60) == 0
            finally:
                runtime.kill()
    assert (tmp_path / "out/scores.img").stat().st_size
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("chosen", ["tensorrt", "numba"])
def test_auto_on_a_jetson(chosen, jetson, trained, reflectance, tmp_path):
    save_model(trained, tmp_path / "model.hsw")
    np.save(tmp_path / "cube.npy", reflectance[:2])
    command = [sys.executable, "-c", JETSON, "model.hsw", chosen]
    done = subprocess.run(command, capture_output=True, text=True, **jetson)
    assert (done.returncode, done.stdout.strip()) == (0, chosen), done.stderr
    passed_over = "Passing over onnx-cuda. ONNX Runtime cannot be imported here: it kills"
    assert (passed_over in done.stderr) == (chosen == "numba") == (tmp_path / "imported").exists()


def test_naming_its_back_end_is_an_error(jetson, files):
    model, scene, references = files
    words = "detect", model, scene, *references, "--backend=onnx", "-o", "out"
    assert "switched" in hyperswath(*words, fails=True, **jetson)


def test_on_arm_any_session_is_an_error(jetson):
    code = """
import platform
from hyperswath_runtime.backends.onnx_session import open_session
platform.machine = lambda: "aarch64"
open_session(b"", 1)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **jetson)
    assert "BackendError: ONNX Runtime cannot be imported here" in done.stderr
