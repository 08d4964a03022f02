"""With no option, STIM lists most real targets and stays quiet where there are none."""

import json

import numpy as np
import pytest

from hyperswath_bench.accuracy.stim import stim_accuracy
from hyperswath_core.labels.points import read_points
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.stim.fusion import FORMAT, Fusion, choose_fusion
from hyperswath_runtime.stim.scorer import Stim
from support.commands import SHARED, needs_shared


def empty_flight(lines, samples, bands, seed):
    """A flight's counts and calibration, with each target replaced by the pixel before it."""
    flight = simulate_flight(lines, samples, bands, seed)
    counts, (line, sample, _) = flight.counts.copy(), flight.targets.T
    counts[line, sample] = counts[line - 1, sample]
    return counts, Calibration(flight.dark, flight.white)


def noise(*shape):
    return np.random.default_rng(0).normal(100, 5, shape).astype("f4")


@needs_shared
def test_the_default_lists_real_targets_and_little_background():
    paths = [*SHARED.glob("data/scenes/abu-*.mat"), SHARED / "data/scenes/Sandiego.mat"]
    scenes = [open_scene(path) for path in paths]
    truth = [read_points(s.path.with_name(f"{s.path.name}:map"), [s]) for s in scenes]
    (summary,) = stim_accuracy(scenes, truth)[-1].rows
    assert summary["found, mean of scenes"] >= 0.45
    assert summary["flagged, median"] <= 2e-3


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "shape", [(64, 64, 32), (120, 83, 40), (300, 256, 8), (256, 128, 224), (200, 320, 96)]
)
def test_an_empty_flight_is_as_quiet_as_at_a_rate_of_1e_4(shape, seed):
    counts, calibration = empty_flight(*shape, seed)
    scores, baseline = Stim(calibration=calibration).score(counts)
    default, rare = ((scores > baseline.threshold(rate)).mean() for rate in (None, 1e-4))
    assert default <= rare + 1e-4


@pytest.mark.parametrize("weights", [(0.7, 0.3, 0), (1, 0, 0), (0, 1, 0)])
@pytest.mark.parametrize("bands", [1, 3, 30])
def test_noise_is_quiet(bands, weights):
    scores, baseline = Stim(Fusion(weights=weights)).score(noise(200, 200, bands))
    assert (scores > baseline.threshold()).mean() <= 1e-4


def test_a_distinct_object_is_flagged_in_clutter_where_it_is_not_rare():
    cube, calibration = empty_flight(120, 83, 40, 0)
    cube[50, 50, 1::2] += 200
    scores, baseline = Stim(calibration=calibration).score(cube)
    assert np.argwhere(scores > baseline.threshold()).tolist() == [[50, 50]]
    assert scores[50, 50] < baseline.threshold(1e-4)


def test_a_stripe_does_not_hide_a_faint_object():
    cube = noise(100, 200, 30)
    cube[:, 70] += 20 * np.cos(np.arange(30))
    cube[40, 150] += 25 * np.sin(np.arange(30))
    scores, baseline = Stim().score(cube)
    assert scores[40, 150] > baseline.threshold()


def test_a_rate_from_an_option_or_a_file_replaces_the_default_threshold(tmp_path):
    counts, calibration = empty_flight(120, 83, 40, 0)
    path = tmp_path / "weights.json"
    path.write_text(json.dumps({"format": FORMAT, "version": 1, "chosen": {"radius": 3}}))
    default, _ = Stim(calibration=calibration).survey(counts)
    for fusion in (choose_fusion(false_alarm_rate=1e-4), choose_fusion(str(path))):
        baseline, _ = Stim(fusion, calibration).survey(counts)
        assert baseline.threshold() == default.threshold(1e-4) != default.threshold()
