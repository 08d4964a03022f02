"""A GPU library that is installed and does not work, with a GPU that is there."""

import logging
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from unittest.mock import Mock

import pytest

from hyperswath_bench.speed.workloads import random_model, raw_lines
from hyperswath_core.errors import BackendError
from hyperswath_export import engine_file
from hyperswath_runtime.backends import choice
from hyperswath_runtime.backends.gpu import backend, driver, tensorrt_backend, tensorrt_engine
from hyperswath_runtime.backends.gpu.host_device import HostDevice
from hyperswath_runtime.backends.gpu.requirements import gpu_name
from hyperswath_runtime.detector import Detector
from support import tensorrt_stand_in
from support.tensorrt_stand_in import StandIn

NO_CUDA = TypeError("pybind11::init(): factory function returned nullptr")
FAULTS = {  # each with what the message has to say
    "Builder": "cannot build an engine here .TypeError: pybind11",
    "Runtime": "cannot start here .TypeError: pybind11",
    "execute_async_v3": "TypeError: pybind11",
    "8.6.2": "TensorRT 8.6.2 is too old: 10.3 or later",
    "import": "tensorrt is installed but does not load",
}


@pytest.fixture
def tensorrt(monkeypatch, tmp_path):
    """A machine with a GPU, on which this module is the one GPU library."""
    trt, gpu = StandIn(), HostDevice()
    trt.__spec__, gpu.capability = ModuleSpec("tensorrt", None), 87
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(tensorrt_engine, "find_spec", lambda name: name == "tensorrt")
    monkeypatch.setattr(choice, "installed", lambda name: name == "tensorrt")
    monkeypatch.setattr(choice, "require", lambda name: None)
    for module in (choice, engine_file):
        monkeypatch.setattr(module, "gpu_name", lambda: gpu.name)
    for module in (backend, engine_file):
        monkeypatch.setattr(module, "first_gpu", lambda: gpu)
    return trt


@pytest.fixture(params=FAULTS)
def reason(request, tensorrt, monkeypatch):
    fault, fail = request.param, Mock(side_effect=NO_CUDA)
    if fault == "8.6.2":
        tensorrt.__version__ = fault
        monkeypatch.delitem(tensorrt_stand_in.ENUMS, "NetworkDefinitionCreationFlag")
    elif fault == "import":
        monkeypatch.setattr(tensorrt_engine, "import_module", fail)
    elif fault == "execute_async_v3":
        monkeypatch.setattr(tensorrt_stand_in.IExecutionContext, fault, fail)
    else:
        setattr(tensorrt, fault, fail)
    return FAULTS[fault]


def test_auto_takes_a_tensorrt_that_works(tensorrt):
    assert Detector(random_model(4)).backend == "tensorrt"


def test_auto_goes_on_to_numba(reason, caplog):
    with caplog.at_level(logging.INFO):
        assert Detector(random_model(4)).backend == "numba"
    said = caplog.messages[-2:]
    with pytest.raises(BackendError, match=reason) as named:
        Detector(random_model(4), backend="tensorrt")
    assert said == [f"Passing over tensorrt. {named.value}", "Using the numba back end."]


def test_export_says_why(reason, tmp_path):
    with pytest.raises(BackendError, match=reason):
        engine_file.export_engine(random_model(4), tmp_path / "a.plan")
    assert not (tmp_path / "a.plan").exists()


def test_a_back_end_that_fails_only_on_raw_counts(tensorrt, monkeypatch):
    def runner(self, graph, largest, stream, real=tensorrt_backend.TensorRtBackend.runner):
        if len(largest) == 4:  # counts have an axis for their two bytes
            raise ValueError("no uint8")
        return real(self, graph, largest, stream)

    monkeypatch.setattr(tensorrt_backend.TensorRtBackend, "runner", runner)
    raw, calibration = raw_lines(1, 9, 4)
    detector = partial(Detector, random_model(4), calibration)
    assert detector().backend == "numba"
    with pytest.raises(BackendError, match=r"cannot start on uint16 lines .*no uint8"):
        detector("tensorrt").score(raw)


def test_a_back_end_whose_import_raises_anything(tensorrt, monkeypatch):
    def resolve(name, real=choice.resolve_name):
        return real(name) if "gpu." not in name else Mock(side_effect=OSError("no libcuda"))()

    monkeypatch.setattr(choice, "resolve_name", resolve)
    assert Detector(random_model(4)).backend == "numba"


def test_tensorrt_rtx_serves_where_tensorrt_is_too_old(tensorrt, monkeypatch):
    tensorrt.__version__, rtx = "8.6.2", StandIn("tensorrt_rtx", "1.7.1")
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", rtx)
    monkeypatch.setattr(tensorrt_engine, "find_spec", lambda name: True)
    assert tensorrt_engine.load_tensorrt() is rtx


def test_a_driver_with_no_bindings_counts_as_no_gpu(monkeypatch):
    monkeypatch.setattr(driver.ctypes, "CDLL", Mock())
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setattr("hyperswath_runtime.backends.gpu.requirements.first_gpu", driver.Gpu)
    assert gpu_name() is None
