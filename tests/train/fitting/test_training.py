"""Whole trainings, kept short where the result's quality is not the point."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from hyperswath import Detector, HyperswathError
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model_file import save_model
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.simulator import CLASSES, simulate_flight
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_train.build import build_model
from hyperswath_train.evaluation.metrics import auc
from hyperswath_train.networks.hypergraph_teacher import Teacher
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.recipes import DEFAULT, PAPER

SHORT = replace(DEFAULT, teacher_steps=180, student_steps=500)
SHORT_PAPER = replace(PAPER, epochs=8, warm_up_epochs=2)


def train(cube, places, recipe=SHORT, **options):
    return build_model(
        [Scene(Path("scene"), cube)], [Point(*at) for at in places], recipe, **options
    )


@pytest.fixture(scope="module")
def planted():
    """Noise with nine one-pixel targets: the cube, and their places."""
    rng = np.random.default_rng(0)
    cube = 1 + 0.2 * rng.normal(size=(70, 70, 1)) + 0.02 * rng.normal(size=(70, 70, 20))
    places = [(line, sample) for line in (10, 30, 55) for sample in (1, 32, 60)]
    cube[tuple(np.transpose(places))] += 0.12 * np.sin(np.arange(20))
    return cube.astype("f4"), places


def ranks(model, cube, places):
    scores = Detector(model).score(cube)[..., 0]
    return sorted(int((scores > scores[at]).sum()) for at in places)


def test_both_classes_are_found_in_a_flight_it_has_not_seen(model):
    other = simulate_flight(200, 83, bands=40, seed=5)
    detector = Detector(model, Calibration(other.dark, other.white))
    assert model.classes == CLASSES
    for scores in (detector.score(other.counts), detector.context(other.counts)):
        for k in range(2):
            mask = np.zeros(scores.shape[:2], bool)
            mask[tuple(other.targets[other.targets[:, 2] == k, :2].T)] = True
            assert auc(scores[mask, k], scores[~mask, k]) > 0.999


def test_it_picks_the_true_pixels(model, flight):
    assert [pick["pixel"] for pick in model.picks] == flight.targets[:, :2].tolist()
    assert not any(pick["doubt"] for pick in model.picks)


@pytest.mark.parametrize("recipe", [SHORT, SHORT_PAPER], ids=["default", "paper"])
@pytest.mark.slow
def test_the_same_seed_gives_the_same_file(planted, recipe, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        torch.rand(1)
        save_model(train(*planted, recipe, seed=seed), tmp_path / name)
    first, second, other = ((tmp_path / name).read_bytes() for name in "abc")
    assert first == second != other


def test_the_paper_recipe_has_table_2s_size_and_learns(planted):
    assert sum(p.numel() for p in StudentNet(64, 1, PAPER.student_units).parameters()) == 16_897
    learned = sum(p.numel() for p in Teacher(64, 1, PAPER).parameters() if p.requires_grad)
    assert learned == pytest.approx(46_000, rel=0.01)
    assert ranks(train(*planted, replace(PAPER, epochs=40, warm_up_epochs=10)), *planted)[-1] < 12


def test_one_point_finds_the_unmarked_targets_and_they_do_not_set_the_threshold(planted):
    cube, places = planted
    model = train(cube, [(31, 30)])
    assert ranks(model, cube, places) == list(range(9))
    flagged = Detector(model).score(cube) > model.thresholds["pixel"].at(1e-3)
    assert all(flagged[at] for at in places)


def test_a_wrong_point_is_named_and_does_no_harm(planted):
    cube, places = planted
    model = train(cube, [*places[:5], (45, 15)])
    assert [bool(pick["doubt"]) for pick in model.picks] == [False] * 5 + [True]
    assert ranks(model, cube, places) == list(range(9))


def test_a_target_that_is_only_bright(planted):
    cube, places = planted[0].copy(), [(20, 15), (20, 45), (42, 45), (63, 20)]
    cube[tuple(np.transpose(places))] = 2.6 + 0.02 * np.random.default_rng(1).normal(size=(4, 20))
    assert ranks(train(cube, places[:2]), cube, places) == list(range(4))


@pytest.mark.parametrize("recipe", [SHORT, SHORT_PAPER], ids=["default", "paper"])
def test_constant_bands_holes_and_flat_patches_poison_nothing(planted, recipe):
    cube, places = planted[0].copy(), planted[1]
    cube[..., 3], cube[..., 7] = 0, 5
    cube[40:52, 10:22] = cube[0, 0]
    cube[11, 1:4, 5] = cube[60:, :9] = np.nan
    model = train(cube, [*places, (46, 16), (65, 3)], recipe)
    assert sorted(set(range(20)) - set(model.student.used)) == [3, 7]
    for scores in (Detector(model).score(cube), Detector(model).context(cube)):
        np.testing.assert_array_equal(np.isfinite(scores[..., 0]), np.isfinite(cube).all(2))


def test_too_little_background_is_refused(planted):
    with pytest.raises(HyperswathError, match="as background"):
        train(planted[0][:12, :12], [(5, 5)])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", [SHORT, SHORT_PAPER], ids=["default", "paper"])
def test_on_cuda_it_is_reproducible(planted, recipe):
    first, second = (train(*planted, recipe, device="cuda") for _ in range(2))
    np.testing.assert_array_equal(first.student.weight1, second.student.weight1)


def test_two_classes_on_one_pixel_are_both_in_doubt(planted):
    cube, places = planted
    points = [Point(*at, label) for at in places[:3] for label in "ab"] + [Point(*places[4], "a")]
    model = build_model([Scene(Path("scene"), cube)], points, SHORT)
    assert [bool(pick["doubt"]) for pick in model.picks] == [True] * 6 + [False]
