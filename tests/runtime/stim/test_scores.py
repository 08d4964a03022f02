import json
from dataclasses import replace

import numpy as np
import pytest

from hyperswath import stim_descriptors
from hyperswath_bench.accuracy.stim import stim_accuracy
from hyperswath_bench.speed.stim import mixed_scene
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import read_points
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.stim.fusion import (
    DEFAULT,
    EQUAL,
    NAMED,
    Fusion,
    choose_fusion,
    load_fusion,
    save_fusion,
)
from hyperswath_runtime.stim.scorer import Stim
from support.commands import SHARED, needs_shared


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(100, 5, shape).astype("f4")


def test_the_papers_fusion_is_a_weighted_sum_of_min_max_scaled_descriptors():
    cube = noise(20, 22, 10)
    values = stim_descriptors(cube)
    expected = (values - values.min((0, 1))) / np.ptp(values, axis=(0, 1)) @ [0.36, 0.633, 0.007]
    scores, baseline = Stim(NAMED["published"]).score(cube)
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    assert baseline.threshold() == 0.5


def test_guarded_energy_matches_its_definition():
    cube = noise(18, 20, 6)
    cube[3, 4] = np.nan
    known = cube[~np.isnan(cube[..., 0])].astype(float)
    covariance = np.cov(known.T)
    covariance += 0.01 * covariance.diagonal().mean() * np.eye(6)
    white = (cube - known.mean(0)) @ np.linalg.cholesky(np.linalg.inv(covariance))
    padded, ring = np.pad(white, ((7, 7), (7, 7), (0, 0)), "reflect"), np.ones((15, 15), bool)
    ring[4:11, 4:11] = False
    expected = np.empty(cube.shape[:2])
    for i, j in np.ndindex(expected.shape):
        around = padded[i : i + 15, j : j + 15][ring]
        around = around[~np.isnan(around[:, 0])]
        lengths = np.square(around).sum(1)
        distance = np.square(white[i, j] - np.average(around, 0, np.minimum(1, 12 / lengths))).sum()
        clutter = np.log(lengths + 0.01).mean()
        expected[i, j] = np.log(distance + 0.01) - 0.75 * clutter
    np.testing.assert_allclose(Stim().survey(cube)[1][..., 0], expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(64, 64, 224), (32, 32, 200), (16, 16, 200), (100, 100, 3)])
def test_an_empty_tile_flags_almost_nothing(shape):
    for cube in (noise(*shape), mixed_scene(*shape), np.full(shape, 5.0)):
        scores, baseline = Stim().score(cube)
        assert np.isfinite(scores).all()
        assert (scores > baseline.threshold()).mean() <= 1e-3


@pytest.mark.parametrize("side", [1, 3, 7])
@pytest.mark.parametrize(("bands", "strength"), [(30, 25), (30, 400), (200, 25), (200, 400)])
def test_a_clear_anomaly_is_flagged_and_nothing_round_it(side, bands, strength):
    cube, inside = noise(64, 64, bands), np.zeros((64, 64), bool)
    inside[12 : 12 + side, 9 : 9 + side] = True
    cube[inside] += strength * np.sin(np.arange(bands))
    scores, baseline = Stim().score(cube)
    assert np.array_equal(scores > baseline.threshold(), inside)


def test_the_false_alarm_rate_is_about_what_was_asked():
    scores, baseline = Stim().score(noise(200, 200, 30))
    assert 0.5e-2 < (scores > baseline.threshold(1e-2)).mean() < 1.5e-2
    assert (scores > baseline.threshold(1e-3)).mean() < 1.5e-3


@pytest.mark.parametrize("fusion", [DEFAULT, EQUAL, Fusion(weights=(1, 1, 1), radius=5)])
def test_lines_with_their_margin_score_as_in_the_whole_scene(fusion):
    cube, stim, reach = mixed_scene(70, 30, 20), Stim(fusion), fusion.reach
    whole, baseline = stim.score(cube)
    part, _ = stim.score(cube[30 - reach : 40 + reach], baseline, slice(reach, -reach))
    np.testing.assert_allclose(part, whole[30:40], atol=1e-5)


def test_a_baseline_from_outside_shows_a_tile_that_is_odd_all_over():
    baseline, _ = Stim().survey(noise(64, 64, 30))
    odd = noise(32, 32, 30, seed=1) * 4 - 300
    assert np.median(Stim().score(odd, baseline)[0]) > baseline.threshold(1e-2)
    assert abs(np.median(Stim().score(odd)[0])) < 0.1
    with pytest.raises(InputError, match="30 bands"):
        Stim().score(odd[..., :9], baseline)


def test_raw_counts_score_as_their_reflectance_and_a_dead_band_is_left_out():
    cube, rng = noise(30, 60, 12) / 200, np.random.default_rng(0)
    dark, white = rng.uniform(90, 110, (60, 12)), rng.uniform(3000, 4000, (60, 12))
    raw = dark + cube * (white - dark)
    raw[..., 5] = np.nan
    scores, _ = Stim(calibration=Calibration(dark, white)).score(raw)
    np.testing.assert_allclose(scores, Stim().score(np.delete(cube, 5, 2))[0], atol=1e-3)


def test_a_blank_tile_scores_nan_and_is_no_background():
    for fusion in (DEFAULT, EQUAL):
        scores, baseline = Stim(fusion).score(np.zeros((9, 9, 4)))
        assert np.isnan(scores).all()
        assert np.isfinite(baseline.threshold())
        with pytest.raises(InputError, match="no valid pixel"):
            Stim(fusion).score(noise(9, 9, 4), baseline)


@needs_shared
def test_the_default_has_under_half_the_error_of_rx():
    paths = [*SHARED.glob("data/scenes/abu-*.mat"), SHARED / "data/scenes/Sandiego.mat"]
    scenes = [open_scene(path) for path in paths]
    truth = [read_points(s.path.with_name(f"{s.path.name}:map"), [s]) for s in scenes]
    assert stim_accuracy(scenes, truth)[1].rows[0]["default / RX"] < 0.5


def test_a_weights_file_survives_notepad_and_refuses_another_version(tmp_path):
    path, fusion = tmp_path / "a,b.json", Fusion("paper", (0.2, 0.3, 0.5), 2, threshold=0.4)
    save_fusion(path, fusion, note="kept")
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert choose_fusion(str(path)) == fusion
    by_rate = replace(fusion, threshold=None, false_alarm_rate=0.01)
    assert choose_fusion(str(path), false_alarm_rate=0.01) == by_rate
    with pytest.raises(InputError, match="radius 2"):
        choose_fusion(str(path), radius=3)
    document = json.loads(path.read_text("utf-8-sig"))
    for change, cause in (
        ({"version": 2}, "weights 2"),
        ({"chosen": {"radius": 9}}, "radius"),
        ({"chosen": {"weight": [1, 0, 0]}}, "weight"),
    ):
        path.write_text(json.dumps(document | change))
        with pytest.raises(InputError, match=f"be used: .*{cause}"):
            load_fusion(path)


@pytest.mark.parametrize("text", ["1,2", "1,-1,1", "0,0,0", "nan,1,1", "1,inf,1", "a,b,c", "nil"])
def test_bad_weights_are_refused(text):
    with pytest.raises(InputError, match="eights"):
        choose_fusion(text)
