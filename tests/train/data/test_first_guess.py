"""What the first guess and the separation take from points and regions, before any network."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io

from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.scene import Scene
from hyperswath_train.data.bags import BAG_OFFSETS, make_bags
from hyperswath_train.data.first_guess import first_guess
from hyperswath_train.data.pixels import TrainingPixels
from hyperswath_train.data.separation import separate
from hyperswath_train.fitting.picks import rivals
from support.commands import SHARED, needs_shared

BANDS = 20
RED, GREEN = 0.6 * np.sin(np.arange(BANDS)), 0.25 * np.cos(2.3 * np.arange(BANDS))


def ground(side=80):
    rng = np.random.default_rng(0)
    return 1 + 0.05 * rng.normal(size=(side, side, 1)) + 0.02 * rng.normal(size=(side, side, BANDS))


def guessed(cube, points):
    bags = make_bags([Scene(Path("scene"), np.asarray(cube, "f4"))], points, 0)
    pixels = TrainingPixels.of(bags)
    return bags, pixels, first_guess(bags, pixels)


def picked(cube, points):
    bags, _, guess = guessed(cube, points)
    best = bags.best_of_each_group(guess.pick.numpy().max(1))
    places = bags.positive_corners[best, 1:] + BAG_OFFSETS[guess.pick.numpy()[best].argmax(1)]
    return [tuple(place) for place in places.tolist()]


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("red_sample", [18, 60], ids=["marked beside", "marked elsewhere"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_brighter_class_in_every_bag_is_explained_away(count, red_sample, order):
    cube, points, wanted = ground(), [], []
    for line in range(15, 15 + 20 * count, 20):
        cube[line, 20] += GREEN
        cube[line, [18, red_sample]] += RED
        points += [Point(line, 20, "green"), Point(line, red_sample - 2, "red")]
        wanted += [(line, 20), (line, red_sample)]
    assert picked(cube, points[::order]) == wanted[::order]


@pytest.mark.parametrize("count", [1, 3])
def test_two_classes_of_one_faint_material_both_keep_it(count):
    cube, places = ground(), [(15 + 20 * k, sample) for k in range(count) for sample in (20, 60)]
    cube[tuple(np.transpose(places))] += 0.3 * GREEN
    assert picked(cube, [Point(*at, label=str(at[1])) for at in places]) == places


def test_a_pick_that_looks_like_another_class_is_named():
    cube = ground()
    spectra = cube[0, :6] + np.array([RED, RED, RED, GREEN, GREEN, RED])
    labels = np.repeat(np.eye(2, dtype=bool), 3, axis=0)
    assert rivals(spectra, labels, BackgroundStats.fit(cube)).tolist() == [-1] * 5 + [0]


@needs_shared
def test_hysus_five_adjacent_panels_each_get_their_own_material():
    folder = SHARED / "data/scenes/hysu"
    cube = open_scene(folder / "Full.tif").cube[:]
    masks = scipy.io.loadmat(folder / "masks.mat")["materials"] > 0
    large = (53, 51), (57, 52), (56, 57), (51, 60), (52, 56)
    small = (42, 49), (45, 49), (45, 53), (42, 54), (42, 52)
    places = picked(cube, [Point(*at, str(k % 5)) for k, at in enumerate(large + small)])
    assert all(masks[at][k % 5] for k, at in enumerate(places))


@pytest.mark.parametrize(
    ("point", "area"),
    [
        (Point(30, 30, region=np.ones((15, 15), bool)), np.s_[30:45, 30:45]),
        (Point(35, 35, region=np.ones((3, 3), bool)), np.s_[35:38, 35:38]),
        (Point(37, 37, error_px=7), np.s_[30:45, 30:45]),
    ],
    ids=["region", "small region", "rough point"],
)
def test_no_pixel_of_a_region_is_clean_background(point, area):
    cube = ground().astype("f4")
    cube[[36, 10], [36, 10]] += GREEN.astype("f4")
    bags, pixels, guess = guessed(cube, [point, Point(10, 10)])
    clean = {x.tobytes() for x in pixels.spectra[separate(bags, pixels, guess).clean].numpy()}
    assert not any(x.tobytes() in clean for x in np.concatenate(cube[area]))
    assert cube[9, 9].tobytes() in clean  # the ground beside a close point's target still serves


def test_a_region_that_the_target_fills_is_not_its_own_surroundings():
    cube = ground()
    cube[30:45, 30:45] += GREEN
    bags, pixels, guess = guessed(cube, [Point(30, 30, region=np.ones((15, 15), bool))])
    cover = (separate(bags, pixels, guess).local.numpy() - 1) @ GREEN / (GREEN @ GREEN)
    assert cover.max() < 0.3
