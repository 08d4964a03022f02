"""The three kinds of target, each on a small made-up scene that plainly is of that kind."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hyperswath import Detector
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_train.build import build_model
from hyperswath_train.data.marked_targets import MOST_EXEMPLARS, MOST_MARKED
from hyperswath_train.evaluation.metrics import auc
from hyperswath_train.recipes import DEFAULT, PAPER

KINDS = ("alike", "unlike", "patch")
SHORT = replace(DEFAULT, teacher_steps=180, student_steps=500)
BRIEF = replace(
    DEFAULT, teacher_steps=24, student_steps=24
)  # where the student's quality is not the point
BANDS = 20
SIGNATURE = 0.12 * np.sin(np.arange(BANDS))


def ground(rng, side=70):
    return 1 + 0.05 * rng.normal(size=(side, side, 1)) + 0.02 * rng.normal(size=(side, side, BANDS))


def scene_of(kind):
    """Return a cube, the mask of its targets, and the places of some of them."""
    rng = np.random.default_rng(0)
    cube, truth = ground(rng), np.zeros((70, 70), bool)
    if kind == "patch":
        truth[5:30, 5:22] = truth[50:60, 50:60] = True
        places = [(9, 9), (9, 17), (17, 13), (25, 9), (25, 17)]
    else:
        truth[10:60:20, 10:60:20] = True
        places = np.argwhere(truth)[:6].tolist()
    cube[truth] += 0.4 * rng.normal(size=(truth.sum(), BANDS)) if kind == "unlike" else SIGNATURE
    return cube.astype("f4"), truth, places


def train(cube, points, recipe=BRIEF):
    points = [at if isinstance(at, Point) else Point(*at) for at in points]
    return build_model([Scene(Path("scene"), cube)], points, recipe)


def assert_sound(model):
    prior, bands = model.adaptation, len(model.student.used)
    assert prior.covariance.shape == (bands, bands)
    for spectra, classes, most in (
        (prior.exemplars, prior.exemplar_classes, MOST_EXEMPLARS),
        (prior.marked, prior.marked_classes, MOST_MARKED),
    ):
        assert spectra.shape == (len(classes), bands)
        assert np.isfinite(spectra).all()
        assert classes.tolist() == sorted(classes)
        assert all(1 <= (classes == k).sum() <= most for k in range(len(model.classes)))
    assert np.isfinite(model.student.weight1).all()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_recognised_and_its_unmarked_targets_are_found(kind):
    cube, truth, places = scene_of(kind)
    model = train(cube, places, SHORT)
    assert model.adaptation.kind == model.training["target kind"] == kind
    assert model.adaptation.rim_weight == (0.1 if kind == "alike" else 0)
    assert_sound(model)
    for scores in (Detector(model).score(cube), Detector(model).context(cube)):
        assert auc(scores[45:][truth[45:], 0], scores[~truth, 0]) > 0.99


def test_alike_targets_give_one_exemplar_and_unlike_ones_give_one_each():
    alike, unlike = (train(*scene_of(kind)[::2]).adaptation for kind in KINDS[:2])
    (exemplar,) = alike.exemplars
    assert np.corrcoef(exemplar, SIGNATURE)[0, 1] > 0.95
    assert len(unlike.exemplars) == 1 + len(unlike.marked) == 7


@pytest.mark.parametrize("kind", KINDS)
def test_rough_points_holes_and_constant_bands_leave_the_kind_alone(kind):
    cube, _, places = scene_of(kind)
    cube[..., 3] = 5
    cube[11::20, ::2] = cube[:3] = np.nan
    model = train(cube, [Point(*at, error_px=3 if kind == "patch" else 6) for at in places])
    assert_sound(model)
    if kind != "patch":  # the best of a rough point's bags is the one on the patch's edge
        assert model.adaptation.kind == kind


@pytest.mark.parametrize("kind", KINDS)
def test_one_point_or_several_classes_are_always_alike(kind):
    cube, _, places = scene_of(kind)
    for points in (places[:1], [Point(*at, "ab"[k % 2]) for k, at in enumerate(places)]):
        model = train(cube, points)
        assert model.adaptation.kind == "alike"
        assert_sound(model)


@pytest.mark.parametrize("bands", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_tiny_scene_with_few_bands(kind, bands):
    cube, _, places = scene_of(kind)
    assert_sound(train(cube[:20, :55, 1 : 1 + bands], [at for at in places if at[0] < 20]))


def test_hundreds_of_points_and_a_region_keep_the_model_small():
    cube = ground(np.random.default_rng(0), 140)
    cube[:100:6, ::8] += SIGNATURE
    points = [Point(line, sample) for line in range(0, 100, 6) for sample in range(0, 140, 8)]
    model = train(cube.astype("f4"), [*points, Point(0, 0, region=np.ones((30, 30), bool))])
    assert len(points) > MOST_MARKED
    assert model.adaptation.kind == "alike"
    assert_sound(model)


def test_the_paper_recipe_does_not_adapt():
    model = train(*scene_of("unlike")[::2], replace(PAPER, epochs=2, warm_up_epochs=1))
    assert model.adaptation is None
    assert "target kind" not in model.training


def test_a_dark_alone_is_recorded():
    cube, _, places = scene_of("alike")
    scene = Scene(Path("scene"), cube, calibration=Calibration(dark=np.zeros_like(cube[0])))
    model = build_model([scene], [Point(*at) for at in places], BRIEF)
    assert model.training["references"] == "dark alone"
    assert "references" not in train(cube, places).training


def test_a_plume_over_a_seventh_of_the_scene_is_not_learned_as_background():
    line, sample = np.indices((64, 64))
    cover = np.exp(-(((line - 31) / 5) ** 2)) * (1 - sample / 80) * (sample > 3)
    cube = (ground(np.random.default_rng(0), 64) + 3 * cover[..., None] * SIGNATURE).astype("f4")
    model = train(cube, [(31, 6), (31, 16), (31, 26), (31, 36)], SHORT)
    flagged = Detector(model).score(cube)[..., 0] > model.thresholds["pixel"].at(1e-4)
    assert flagged[cover > 0.5].mean() > 0.9
    assert not flagged[cover < 0.02].any()
