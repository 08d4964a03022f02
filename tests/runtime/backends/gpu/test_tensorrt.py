import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from hyperswath_bench.speed.workloads import multiply_adds, random_model, random_student, raw_lines
from hyperswath_core.errors import BackendError
from hyperswath_core.model.model_file import save_model
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_export import engine_file
from hyperswath_runtime.backends.gpu import tensorrt_backend
from hyperswath_runtime.backends.gpu.gpu_queue import FLOATS, BatchLayout
from hyperswath_runtime.backends.gpu.host_device import HostDevice
from hyperswath_runtime.backends.gpu.raw_graph import COUNTS, raw_graph, raw_input
from hyperswath_runtime.backends.gpu.requirements import installed
from hyperswath_runtime.backends.gpu.tensorrt_engine import RTX, Engine, build_plan, load_tensorrt
from hyperswath_runtime.backends.student_graph import student_graph
from support import commands, tensorrt_stand_in
from support.gpu import CHECKOUT, GPU, needs_gpu, needs_no_gpu, needs_tool
from support.tensorrt_stand_in import Builder, StandIn

hyperswath = partial(commands.hyperswath, env=CHECKOUT)
BINDINGS = Path(sys.prefix, "tensorrt-bindings")  # from `make gpu-tools`
DESCRIBE = """
import importlib, json, sys
trt = importlib.import_module(sys.argv[1])
members = json.load(sys.stdin)
print(json.dumps([getattr(getattr(trt, owner), name).__doc__ for owner, name, _ in members]))
"""
# What pybind11 converts each of our arguments to, besides its own type.
ACCEPTS = {"int": "SupportsInt", "bytes": "[Bb]uffer", "tuple": "Dims", "Logger": "ILogger"}


@pytest.fixture
def model_file(tmp_path):
    save_model(random_model(64), tmp_path / "model.hsw")
    return tmp_path / "model.hsw"


@pytest.mark.parametrize("release", ["10", "11", pytest.param("rtx", marks=needs_tool(RTX))])
def test_every_name_and_signature_is_in_the_real_bindings(release, tmp_path):
    module, environment = RTX, dict(os.environ)
    if release != "rtx":
        if not (BINDINGS / release).is_dir():
            pytest.skip("`make gpu-tools` installs TensorRT's bindings")
        module = "tensorrt_bindings"
        environment |= {"PYTHONPATH": str(BINDINGS / release), "LD_LIBRARY_PATH": str(tmp_path)}
        empty_libraries(release, tmp_path)
    uses = our_uses(RTX if release == "rtx" else "tensorrt")
    assert {"execute_async_v3", "clear_flag", "desc"} <= {name for _, name, _ in uses}
    command = [sys.executable, "-c", DESCRIBE, module]
    done = subprocess.run(
        command, input=json.dumps(uses), env=environment, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    for (owner, name, given), doc in zip(uses, json.loads(done.stdout), strict=True):
        assert given is None or fits(name, given, doc), f"{owner}.{name}{given} against {doc}"


def test_a_wrong_call_would_not_fit():
    doc = "run(self: trt.Context, name: str, shape: trt.Dims, wait: bool = False) -> bool"
    assert fits("run", ("str", "tuple"), doc)
    assert not any(fits("run", given, doc) for given in (("str",), ("int", "tuple"), ("str",) * 4))


def empty_libraries(release, folder):
    """The bindings import against libraries that define their entry points and do nothing."""
    entries = "createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL"
    entries += " createNvOnnxParser_INTERNAL createNvOnnxParserRefitter_INTERNAL getPluginRegistry"
    entries += " getBuilderPluginRegistry getNvOnnxParserVersion initLibNvInferPlugins"
    source = "".join(f"void {entry}(void) {{}}\n" for entry in entries.split())
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        command = ["cc", "-shared", "-xc", "-", "-o", folder / f"lib{name}.so.{release}"]
        subprocess.run(command, input=source, text=True, check=True)


def our_uses(module):
    trt, model = StandIn(module), random_model(4)
    tensorrt_stand_in.uses.intersection_update({("Logger", "ERROR", None)})
    graph = student_graph(model.student).SerializeToString()
    plan = build_plan(trt, graph, "spectra", (100, 4), 89)
    engine_file._verify(trt, plan, HostDevice(), model.vectors["pixel"])
    with suppress(BackendError):
        build_plan(trt, b"", "spectra", (100, 4), 89)
    return sorted(tensorrt_stand_in.uses, key=str)


def fits(name, given, doc):
    """Whether one of the signatures that pybind11 wrote in `doc` takes these types."""
    for signature in re.findall(rf"\b{name}\(self: [\w.]+(?:, (.*))?\) ->", doc):
        parameters = re.split(r", (?=\w+: )", signature) if signature else []
        needed = sum(" = " not in parameter for parameter in parameters)
        if needed <= len(given) <= len(parameters) and all(
            re.search(rf"[ .]({kind}|{ACCEPTS.get(kind, kind)})\b", parameter)
            for kind, parameter in zip(given, parameters, strict=False)
        ):
            return True
    return False


@needs_tool(RTX)
def test_export_builds_an_rtx_4090_engine(model_file, tmp_path):
    printed = hyperswath("export", model_file, "--tensorrt", tmp_path / "a.plan", "--sm", 89)
    assert "sm_89" in printed
    assert ("has not been run" in printed) or GPU
    assert (tmp_path / "a.plan").stat().st_size > 4 * multiply_adds(random_student(64))


@needs_tool(RTX)
def test_the_real_builder_has_tf32_off_and_takes_1_to_10000_pixels(monkeypatch, tmp_path):
    trt, seen = load_tensorrt([RTX]), {}
    build, add = trt.Builder.build_serialized_network, trt.IBuilderConfig.add_optimization_profile

    def watch_build(builder, network, config):
        seen["tf32"] = config.get_flag(trt.BuilderFlag.TF32)
        seen["types"] = {network.get_input(0).dtype, network.get_output(0).dtype}
        return build(builder, network, config)

    def watch_add(config, profile):
        seen["shapes"] = list(map(tuple, profile.get_shape("spectra")))
        return add(config, profile)

    monkeypatch.setattr(trt.Builder, "build_serialized_network", watch_build)
    monkeypatch.setattr(trt.IBuilderConfig, "add_optimization_profile", watch_add)
    monkeypatch.setattr(engine_file, "gpu_name", lambda: None)
    engine_file.export_engine(random_model(64), tmp_path / "a.plan")
    shapes = [(1, 64), (10_000, 64), (10_000, 64)]
    assert seen == {"tf32": False, "types": {trt.float32}, "shapes": shapes}


@needs_tool(RTX)
@pytest.mark.parametrize(("dtype", "bil"), [(COUNTS, True), (COUNTS, False), (FLOATS, False)])
def test_the_back_ends_own_graphs_build(dtype, bil):
    student, layout = random_student(64), BatchLayout(dtype, bil, 10_000, 4095, np.nan)
    graph = raw_graph(student, raw_lines(1, 1000, 64)[1], layout)
    largest = (10, *raw_input(student, 1000, layout)[1])
    assert len(build_plan(load_tensorrt([RTX]), graph, "raw", largest, 89)) > len(graph)


@needs_tool(RTX)
@needs_no_gpu
def test_a_gpu_that_cannot_be_built_for(model_file, tmp_path):
    arguments = ("export", model_file, "--tensorrt", tmp_path / "a.plan", "--sm", 87)
    assert "does not build for sm_87" in hyperswath(*arguments, fails=True)
    assert not (tmp_path / "a.plan").exists()


@needs_tool(RTX)
@pytest.mark.parametrize(("units", "classes"), [((16, 16), 1), ((16, 8), 7), ((8, 8), 3)])
def test_small_students_build(units, classes):
    student, trt = random_student(64, classes, units), load_tensorrt([RTX])
    layout = BatchLayout(COUNTS, True, 10_000, 4095, np.nan)
    graph = raw_graph(student, raw_lines(1, 1000, 64)[1], layout)
    assert build_plan(trt, graph, "raw", (10, *raw_input(student, 1000, layout)[1]), 89)
    assert build_plan(trt, student_graph(student).SerializeToString(), "spectra", (100, 64), 89)


def test_sm_needs_an_engine(model_file, tmp_path):
    arguments = "export", model_file, "--onnx", tmp_path / "a.onnx", "--sm", 86
    assert "needs --tensorrt" in hyperswath(*arguments, fails=True)
    assert not (tmp_path / "a.onnx").exists()


def test_export_does_not_overwrite_the_model(model_file):
    assert "different names" in hyperswath("export", model_file, "--onnx", model_file, fails=True)


@needs_gpu
@pytest.mark.skipif(not installed("tensorrt"), reason="TensorRT is not installed")
def test_export_checks_the_engine_on_this_gpu(model_file, tmp_path):
    assert "It matches" in hyperswath("export", model_file, "--tensorrt", tmp_path / "a.plan")


def test_engines_are_kept_by_model_version_and_gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def builds(seed=0, version="10.3.0", name="one GPU", references=0):
        monkeypatch.setattr(tensorrt_backend, "load_tensorrt", lambda: StandIn(version=version))
        (raw, calibration), gpu, before = (
            raw_lines(1, 9, 4, references),
            HostDevice(),
            Builder.builds,
        )
        gpu.name, student = name, random_student(4, seed=seed)
        tensorrt_backend.TensorRtBackend(student, calibration, 1, gpu).score([raw])
        return Builder.builds - before

    assert [builds(), builds(), builds(references=1)] == [1, 0, 0]
    assert [builds(seed=1), builds(version="11.4"), builds(name="another")] == [1, 1, 1]
    for plan in tmp_path.glob("hyperswath/*.plan"):
        plan.write_bytes(plan.read_bytes()[:100])
    assert [builds(), builds()] == [1, 0]
    monkeypatch.setenv("XDG_CACHE_HOME", str(plan))  # nothing can be written under a file
    assert builds() > 0


def test_an_engine_that_misreads_counts_gives_no_scores(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tensorrt_backend, "load_tensorrt", StandIn)
    monkeypatch.setattr(Engine, "__call__", lambda *_: None)
    backend = tensorrt_backend.TensorRtBackend(
        random_student(4), Calibration(scale=3e3), 1, HostDevice()
    )
    for _ in range(2):
        with pytest.raises(BackendError, match="differ by"):
            backend.score([raw_lines(1, 9, 4)[0]])
