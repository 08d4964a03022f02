"""From users' files to detections, through bags and through the command line."""

import csv
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.envi_writer import envi_writer
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.sensor.bands import Bands
from hyperswath_runtime.detector import Detector
from hyperswath_train.data.bags import BAG_OFFSETS, make_bags
from hyperswath_train.fitting.fit import fit
from hyperswath_train.networks.student import reference_scores
from hyperswath_train.recipes import DEFAULT
from support.commands import SHARED, hyperswath, needs_shared, read_scores


def pixels(corners):
    return corners[:, None, 1:] + BAG_OFFSETS


def test_bags_cover_where_a_target_may_be_and_background_avoids_it(reflectance):
    scenes = [Scene(Path(name), reflectance) for name in "ab"]
    points = [
        Point(0, 0, "x", "b"),
        Point(40, 40, "x", "b", error_px=6),
        Point(80, 10, "y", "b", region=np.eye(12, dtype=bool)),
    ]
    bags = make_bags(scenes, points, 0)
    assert np.bincount(bags.groups).tolist()[:2] == [1, 9]
    at = pixels(bags.positive_corners)
    np.testing.assert_array_equal(bags.positives, reflectance[at[..., 0], at[..., 1]])
    covered = set(map(tuple, at.reshape(-1, 2)))
    assert covered >= {(34, 34), (46, 46), *((80 + k, 10 + k) for k in range(12))}
    background = np.concatenate([*bags.negatives, *bags.held_out])
    copies = Counter(spectrum.tobytes() for spectrum in background)
    near, far = (np.concatenate(reflectance[at, at]) for at in (slice(31, 50), slice(55, 70)))
    assert {copies[spectrum.tobytes()] for spectrum in near} == {1}  # from the first scene alone
    assert {copies[spectrum.tobytes()] for spectrum in far} == {2}


def test_training_scenes_must_share_their_units_but_not_their_bands(reflectance, flight):
    nm, points = flight.wavelength_nm, [Point(9, 9, scene="a"), Point(9, 9, scene="b")]
    first = Scene(Path("a"), reflectance, Bands(nm))
    bags = make_bags([first, Scene(Path("b"), reflectance[..., ::-1], Bands(nm[::-1]))], points, 0)
    np.testing.assert_allclose(*bags.positives, atol=1e-6)
    with pytest.raises(InputError, match=r"b is about .* times above"):
        make_bags([first, replace(first, path=Path("b"), cube=flight.counts)], points, 0)


def test_points_far_off_still_teach_the_targets():
    flight = simulate_flight(200, 160, bands=40, seed=2)
    cube = ((flight.counts - flight.dark) / (flight.white - flight.dark)).astype("f4")
    points = [Point(y + 6, x - 6, str(k), error_px=7) for y, x, k in flight.targets]
    bags = make_bags([Scene(Path("a"), cube)], points, 0)
    holds = (pixels(bags.positive_corners) == flight.targets[bags.groups, None, :2]).all(2).any(1)
    fitted = fit(bags, 40, DEFAULT, 0)
    assert fitted.guess.pick[holds].sum() > 0.9 * len(points)
    scores = reference_scores(fitted.student, cube)
    ranks = [(scores[..., k] > scores[y, x, k]).sum() for y, x, k in flight.targets]
    assert np.median(ranks) < len(points)


def test_detect_and_info_on_another_format(model_path, reflectance, flight, tmp_path):
    scene, out = tmp_path / "x.npy", tmp_path / "out"
    np.save(scene, (reflectance * 10_000).round().astype("i2"))
    assert "120 lines x 83 samples x 40 bands" in hyperswath("info", scene)
    assert "times above the level" in hyperswath("detect", model_path, scene, "-o", out, fails=True)
    assert not out.exists()
    hyperswath("detect", model_path, scene, "-o", out, "--scale", 10_000, "--saturation", 5000)
    wanted = Detector.load(model_path, scale=10_000, saturation=5000).score(np.load(scene))
    assert 0 < np.isnan(wanted).mean() < 1
    np.testing.assert_array_equal(read_scores(out, wanted.shape), wanted)


@needs_shared
@pytest.mark.slow
def test_the_muufl_table_as_published(tmp_path):
    scenes, scene, model = SHARED / "data/scenes", tmp_path / "muufl.hdr", tmp_path / "m.hsw"
    where = {"map info": "{UTM, 1, 1, 294684.5, 3359758.5, 1, 1, 16, North, WGS-84}"}
    with envi_writer(scene, "bil", where) as append:
        append(0.8848131 * open_scene(scenes / "MUUFL.mat").cube - 0.0671102)
    points = "--points", scenes / "MUUFL_Gulfport_GroundTruth.csv"
    printed = hyperswath(
        "train", scene, *points, "--class", "Pea Green", "--class", "brown", "-o", model
    )
    assert "3 brown, 7 pea green" in printed
    hyperswath("detect", model, scene, "-o", tmp_path)
    with (tmp_path / "detections.csv").open() as file:
        found = list(csv.DictReader(file))
    for name, place in (("pea green", (80, 76)), ("brown", (81, 52))):  # the open 3 m cloths
        own = [(int(row["line"]), int(row["sample"])) for row in found if row["class"] == name]
        assert np.abs(np.subtract(own, place)).max(1).min() <= 3
