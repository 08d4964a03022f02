"""Each benchmark runs to its end on a small input. Their times are not judged here."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from hyperswath import Detector
from hyperswath.cli import app
from hyperswath_bench.speed import adaptation, context_mode, pixel_mode, service, stream, surveys
from hyperswath_bench.speed.workloads import raw_lines
from hyperswath_core.sensor.calibration import Calibration

BANDS = 40


@pytest.fixture
def bench(monkeypatch, tmp_path, adaptive_model):
    """Run a benchmark with the tests' model in place of one that it trains, and return its rows."""
    for module in (adaptation, context_mode, service, stream):
        monkeypatch.setattr(module, "default_model", lambda _: adaptive_model)
        for name, value in (("BAND_COUNTS", (BANDS,)), ("BANDS", BANDS), ("STEADY_BANDS", BANDS)):
            if hasattr(module, name):
                monkeypatch.setattr(module, name, value)
    for name, value in (("ROUNDS", 1), ("ROUND_S", 0.2), ("STARTS", 1), ("OVERLOAD_S", 0.5)):
        monkeypatch.setattr(stream, name, value)
    monkeypatch.setattr(pixel_mode, "UNCACHED_BYTES", 1)

    def run(*words):
        app(["bench", *map(str, words), "--json", f"{tmp_path}/out.json"], standalone_mode=False)
        tables = json.loads((tmp_path / "out.json").read_text())["tables"]
        return [row for table in tables for row in table["rows"]]

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "verdicts"),
    [
        (["--bands=20", "--runs=1"], 5),
        (["context", "--runs=1"], 1),
        (["adaptation", "--gigabytes=0.01", "--runs=1"], 1),
        (["stream", "--seconds=1"], 5),
        (["service", "--seconds=3", "--runs=1"], 2),
        (
            [
                "release",
                Path(sys.executable).with_name("hyperswath"),
                "--gigabytes=0.01",
                "--bands=12",
            ],
            3,
        ),
    ],
    ids=["pixel", "context", "adaptation", "stream", "service", "release"],
)
def test_it_gives_a_verdict_on_each_target(bench, words, verdicts):
    assert sum(isinstance(row.get("met"), bool) for row in bench(*words)) >= verdicts


@pytest.mark.parametrize("lines_per_call", [1, 2, 3])
@pytest.mark.parametrize("by_band", [False, True])
def test_each_way_of_tuning_a_peer_calibrates_as_we_do(lines_per_call, by_band):
    from hyperswath_bench.peers.stock_runtimes import _calibrated

    raw, calibration = raw_lines(3, 7, 5)
    found = _calibrated(np.copy, calibration, 5, lines_per_call, by_band)(raw)
    np.testing.assert_allclose(found, calibration.apply(raw, np.arange(5)), atol=1e-6)


def test_nearly_every_pixel_of_the_all_target_scene_is_flagged(model, flight):
    scores = Detector(model, Calibration(flight.dark, flight.white)).score(
        surveys.all_target(flight).counts
    )
    assert (scores > model.thresholds["pixel"].at(1e-3)).any(-1).mean() > 0.9
