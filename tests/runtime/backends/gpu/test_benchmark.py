"""The parts of the GPU benchmark that need no GPU. test_on_gpu.py runs the whole."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch

from hyperswath_bench.speed.gpu import cases, odd_inputs, tables
from hyperswath_bench.speed.gpu.camera_lines import CAMERA, FEEDS, FeedResult, time_feed
from hyperswath_bench.speed.gpu.scoring_paths import torch_scorer
from hyperswath_bench.speed.gpu.tables import CONTEXT, PIXEL, PIXELS, Result
from hyperswath_bench.speed.gpu.tolerance import SLACK
from hyperswath_bench.speed.input_cases import InputCase
from hyperswath_bench.speed.workloads import random_student
from hyperswath_bench.timing import Timing
from hyperswath_core.errors import BackendError
from hyperswath_runtime import detector as detector_module
from hyperswath_runtime.backends.gpu.host_device import HostDevice
from hyperswath_runtime.detector import Detector
from hyperswath_train.recipes import DEFAULT
from support.gpu import engine_class


def results(**seconds):
    return {
        (mode, batch, name): Result(Timing(s, s), None, None, 0)
        for mode in (PIXEL, CONTEXT)
        for batch in (1, PIXELS)
        for name, s in {cases.GRAPHED: 1e-6, cases.EAGER: 1e-6, **seconds}.items()
    }


@pytest.mark.parametrize(
    ("seconds", "ours"),
    [
        ({}, set()),
        ({"numba": 1}, {"ours, numba (CPU)"}),
        ({"numba": 1, "triton": 3, "tensorrt": 2}, {"ours, tensorrt"}),
    ],
)
def test_torch_is_never_ours(seconds, ours):
    rows = tables.table_6_rows(results(**seconds), random_student(64))
    assert {row["source"] for row in rows} == {"the paper, RTX 4090"} | ours
    assert not ours or (rows[1]["parameters"], rows[1]["FLOPs/pixel"]) == (16_897, 32_896)


def test_the_target_is_a_ratio_to_the_copy_of_the_same_input():
    timed = [FeedResult(CAMERA, Timing(5, 9), 4, 0), FeedResult(FEEDS[-1], Timing(2.7, 3), 2, 0)]
    rows = tables.headline_rows({"triton": timed})
    assert [(row["met"], row["times the quickest copy"]) for row in rows] == [
        (True, 2.5),
        (False, 1.35),
    ]
    assert not tables.headline_rows({})[0]["met"]


@pytest.fixture
def on_host(trained, flight, monkeypatch, tmp_path):
    """A detector on a GPU back end, its back end, and some of the flight's counts."""
    raw, calibration = cases.corner(flight, 4, 83)
    kind = engine_class("tensorrt on the host", monkeypatch, tmp_path)
    engine = kind(trained.student, calibration, 1)
    with monkeypatch.context() as patch:
        patch.setattr(detector_module, "backend_class", lambda _: lambda *_: engine)
        return Detector(trained, calibration, "numba"), engine, raw


@pytest.mark.parametrize("feed", FEEDS, ids=str)
def test_a_feed_is_what_its_name_says(feed, on_host):
    detector, engine, raw = on_host
    engine.score, engine.gpu.write = Mock(wraps=engine.score), Mock(wraps=engine.gpu.write)
    time_feed(feed, detector, engine.gpu, raw, 10)
    (parts,) = engine.score.call_args.args
    assert len(parts) == (4 if "line by line" in str(feed) else 1)
    assert {engine.gpu.is_pinned(part.ctypes.data) for part in parts} == {"pinned" in str(feed)}
    changes = [
        call for call in engine.gpu.write.call_args_list if call.args[0] is engine.gains_memory
    ]
    assert (len(changes) > 3) == ("gains changing" in str(feed))


def test_an_error_that_probability_would_hide_is_refused(on_host):
    detector, engine, raw = on_host
    scores = engine.score([raw])
    scores.flat[np.abs(scores).argmax()] += 2 * SLACK * detector.model.vectors["pixel"].tolerance
    engine.score = lambda parts: scores
    with pytest.raises(BackendError, match="in log-odds"):
        time_feed(CAMERA, detector, engine.gpu, raw, 1)


def test_the_default_recipe_is_timed_in_both_modes(trained, flight, monkeypatch):
    monkeypatch.setattr(cases, "build_model", build := Mock(return_value=trained))
    monkeypatch.setattr(cases, "SAMPLES", 83)
    monkeypatch.setattr(cases, "CONTEXT_SIDES", {1: 5, PIXELS: 40})
    model, survey = cases.default_model(trained.student.bands)
    assert build.call_args.args[2] is DEFAULT
    timed = [*cases.pixel_cases(model, survey, HostDevice()), *cases.context_cases(model, survey)]
    ours = [case for case in timed if case.name == "numba"]
    assert [case.mode for case in ours] == [PIXEL, PIXEL, CONTEXT, CONTEXT]
    for case in ours:
        case.wanted.verify(case.make().host_to_host(), "It")


def test_the_torch_peer_gives_our_scores(trained, flight):
    raw, calibration = cases.corner(flight, 4, 83)
    score = torch_scorer(trained.student, calibration, raw.shape[:2], "cpu")
    scores = score(torch.from_numpy(raw.transpose(0, 2, 1).astype("i2"))).numpy()
    np.testing.assert_allclose(scores, Detector(trained, calibration).score(raw), atol=2e-3)


def test_other_inputs_get_a_student_of_the_size_asked_for(monkeypatch):
    monkeypatch.setattr(odd_inputs, "STRIP_PIXELS", 1000)
    monkeypatch.setattr(odd_inputs, "Detector", made := Mock(wraps=Detector))
    case = InputCase(9, 50, "u2", "BIL", "ordinary", classes=3)
    assert odd_inputs.time_input(case, (16, 8), "onnx", 1, 1e-9)["1,000 pixels"] > 0
    assert made.call_args.args[0].student.weight2.shape == (8, 16)
