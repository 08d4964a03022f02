"""The verdict on the points: whether the other points find each one that is left out."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hyperswath_core.labels.points import Point
from hyperswath_core.model.describe import LEFT_OUT, describe_model, describe_verdict
from hyperswath_core.scenes.scene import Scene
from hyperswath_train.data.bags import make_bags
from hyperswath_train.data.first_guess import first_guess
from hyperswath_train.data.pixels import TrainingPixels
from hyperswath_train.data.separation import separate
from hyperswath_train.fitting.left_out import found_when_left_out, left_out_counts

BANDS = 20
SIGNATURE, OTHER = 0.15 * np.sin(np.arange(BANDS)), 0.15 * np.cos(2.3 * np.arange(BANDS))
PLACES = [(line, sample) for line in range(10, 100, 20) for sample in range(10, 100, 20)]


def scene_with(spectra):
    """Return noise with these spectra added at the first of PLACES."""
    rng = np.random.default_rng(0)
    cube = 1 + 0.05 * rng.normal(size=(100, 100, 1)) + 0.02 * rng.normal(size=(100, 100, BANDS))
    for place, spectrum in zip(PLACES, spectra, strict=False):
        cube[place] += spectrum
    return cube.astype("f4")


def counts(cube, points, kind="alike"):
    bags = make_bags([Scene(Path("scene"), cube)], points, 0)
    pixels = TrainingPixels.of(bags)
    guess = first_guess(bags, pixels)
    found = found_when_left_out(bags, guess, separate(bags, pixels, guess), kind)
    return left_out_counts(bags, found)


@pytest.mark.parametrize("error_px", [0, 6])
@pytest.mark.parametrize("count", [2, 20])
def test_true_points_are_found_beside_unmarked_targets(count, error_px):
    points = [Point(y + 1, x - 2, error_px=error_px) for y, x in PLACES[:count]]
    found = counts(scene_with([SIGNATURE] * 25), points)
    assert found == {"tested": [count], "found": [count], "missed": []}


@pytest.mark.parametrize("error_px", [0, 6])
def test_points_on_plain_ground_do_not_find_each_other(error_px):
    points = [Point(*at, error_px=error_px) for at in PLACES[:12]]
    assert counts(scene_with([]), points)["found"][0] <= 1


def test_a_point_does_not_find_itself():
    cube, points = scene_with([SIGNATURE, 5 * OTHER]), [Point(*at) for at in PLACES[:2]]
    assert counts(cube, points)["found"] == [0]


def test_missed_points_are_counted_among_the_picks():
    cube = scene_with([SIGNATURE] * 4 + [OTHER] * 2)
    cube[:20, :20] = np.nan  # the first point gets no pick
    points = [Point(*at, label) for at, label in zip(PLACES, "aaaaab", strict=False)]
    assert counts(cube, points) == {"tested": [4, 0], "found": [3, 0], "missed": [3]}


def test_unlike_targets_are_found_by_standing_out():
    cube = scene_with(0.4 * np.random.default_rng(1).normal(size=(5, BANDS)))
    assert counts(cube, [Point(*at) for at in PLACES[:6]], "unlike")["missed"] == [5]


def test_a_patch_is_found_by_its_typical_pixel():
    cube = scene_with([])
    cube[:16, :80] += SIGNATURE.astype("f4")
    assert counts(cube, [Point(*at) for at in PLACES[:5]], "patch")["missed"] == [4]


def test_a_trained_model_holds_its_verdict(model):
    lines = describe_verdict(model).splitlines()
    assert [line.split(".")[0] for line in lines] == [
        f"Verdict on {c}: good" for c in model.classes
    ]
    assert describe_model(model)[LEFT_OUT] == f"{len(model.picks)} of {len(model.picks)}"


@pytest.mark.parametrize(
    ("found", "tested", "start", "end"),
    [
        (8, 8, "good. It finds 8 of 8 points", "left out."),
        (7, 8, "good. It finds 7 of 8 points", "Check the point at line, sample (0, 9)."),
        (1, 2, "fair. It finds 1 of 2 points", "(0, 9), and mark more targets."),
        (1, 8, "poor. It finds 1 of 8 points", "(4, 9) and 2 more. If the points are right"),
        (0, 0, "untested.", "Mark at least two targets"),
    ],
)
def test_the_verdict_says_what_to_do(model, found, tested, start, end):
    picks = [model.picks[0] | {"label": "a", "point": [k, 9]} for k in range(8)]
    stored = {"tested": [tested], "found": [found], "missed": list(range(tested - found))}
    verdict = describe_verdict(
        replace(model, classes=("a",), picks=picks, training={LEFT_OUT: stored})
    )
    assert verdict.startswith(f"Verdict: {start}")
    assert end in verdict


def test_an_older_model_has_no_verdict(model):
    assert describe_verdict(replace(model, training={"recipe": "default"})) == ""
