"""Running the GPU back ends on a GPU where there is one, and as nearly as possible without."""

import os
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.simulator import CLASSES
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.choice import backend_class
from hyperswath_runtime.backends.gpu import onnx_cuda, tensorrt_backend
from hyperswath_runtime.backends.gpu.host_device import HostDevice
from hyperswath_runtime.backends.gpu.requirements import gpu_name, installed
from hyperswath_runtime.backends.onnx_session import open_session
from hyperswath_train.networks.student import reference_scores
from support.tensorrt_stand_in import StandIn

GPU = gpu_name()
# For child processes, as the GPU tests also run from a checkout that is not installed.
CHECKOUT = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
needs_gpu = pytest.mark.skipif(not GPU, reason="there is no NVIDIA GPU here")
needs_no_gpu = pytest.mark.skipif(bool(GPU), reason="this is about machines with no GPU")


def needs_tool(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"`make gpu-tools` installs {module}")


def on_gpu(name):
    reason = f"{name} needs a GPU and its own packages"
    return pytest.param(
        name, marks=pytest.mark.skipif(not (GPU and installed(name)), reason=reason)
    )


TRITON_MARKS = [needs_tool("triton"), *[pytest.mark.slow] * (not GPU)]  # its interpreter is slow
GPU_ENGINES = [
    pytest.param("triton", marks=TRITON_MARKS),
    on_gpu("tensorrt"),
    on_gpu("onnx-cuda"),
    "tensorrt on the host",
    "onnx-cuda on the host",
]
ENGINES = ["numba", "onnx", *GPU_ENGINES]

if find_spec("triton") and not GPU:
    # Triton reads this as it loads, and torch would load it in the first test that trains.
    with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
        import_module("hyperswath_runtime.backends.gpu.triton_backend")


def engine_class(name, monkeypatch, cache):
    """On the host, all of our code runs, and ONNX Runtime's CPU provider runs the graph."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    if name == "tensorrt on the host":
        monkeypatch.setattr(tensorrt_backend, "load_tensorrt", StandIn)
        return partial(tensorrt_backend.TensorRtBackend, gpu=HostDevice())
    if name == "onnx-cuda on the host":
        monkeypatch.setattr(onnx_cuda, "DEVICE", "cpu")
        monkeypatch.setattr(
            onnx_cuda, "open_cuda_session", lambda graph, *_, **__: open_session(graph, 1)
        )
        return partial(onnx_cuda.OnnxCudaBackend, gpu=HostDevice())
    if not GPU:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    return backend_class(name)


def expected(student, raw, calibration):
    raw = raw.astype(float)
    if calibration.dark is None:
        return reference_scores(student, raw / calibration.scale)
    return reference_scores(
        student, (raw - calibration.dark) / (calibration.white - calibration.dark)
    )


def train_in_memory(flight, device="cpu"):
    from hyperswath_train.build import build_model
    from hyperswath_train.recipes import DEFAULT

    calibration = Calibration(flight.dark.astype(np.float64), flight.white.astype(np.float64))
    points = [Point(line, sample, CLASSES[k]) for line, sample, k in flight.targets.tolist()]
    scene = Scene(Path("flight"), flight.counts, calibration=calibration)
    return build_model([scene], points, DEFAULT, device=device)
