import json
from pathlib import Path

import numpy as np
import pytest
import spectral
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from hyperswath import HyperswathError
from hyperswath_core.labels.points import Point, read_points
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.scene import Scene
from hyperswath_train.evaluation import classical_detectors
from hyperswath_train.evaluation.comparison import ClassResult
from hyperswath_train.evaluation.metrics import auc, nauc
from hyperswath_train.evaluation.split import describe_split, split_scene
from hyperswath_train.evaluation.truth import Truth
from hyperswath_train.evaluation.verdict import grade, verdict
from support.commands import SHARED, hyperswath, needs_shared


def test_the_baselines_equal_spectral_pythons(reflectance, flight):
    cube = reflectance.astype(float)
    background, stats = BackgroundStats.fit(cube), spectral.calc_stats(cube)
    targets = cube[tuple(flight.targets[:2, :2].T)]
    z, s = ((x - background.mean) @ background.whitener(0) for x in (cube, targets))
    pairs = [
        (classical_detectors.rx(z), spectral.rx(cube, stats)),
        (
            classical_detectors.matched_filter(z, s[0]),
            spectral.matched_filter(cube, targets[0], stats),
        ),
        (classical_detectors.ace(z, s[0]) ** 2, spectral.ace(cube, targets[0], stats)),
        # Spectral Python's subspace detector is this one over RX.
        (
            classical_detectors.subspace_matched_filter(z, s) / classical_detectors.rx(z),
            spectral.ace(cube, targets, stats),
        ),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8)


def test_the_multiple_instance_signature_is_what_the_bags_share():
    rng = np.random.default_rng(0)
    bags, target = rng.normal(size=(30, 25, 16)), np.eye(16)[3]
    bags[:, 7] += 8 * target
    bags[0, 1] += 20 * np.eye(16)[5]  # louder, but in one bag only
    bags[1, 2] = np.nan
    direction, best = classical_detectors.multiple_instance_signature(bags, np.zeros(16))
    assert direction @ target > 0.99
    assert (best == 7).all()


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=30)] * 2)
def test_auc_is_the_mann_whitney_statistic(targets, background):
    wanted = (
        mannwhitneyu(targets, background, method="exact").statistic / len(targets) / len(background)
    )
    assert auc(np.array(targets, float), np.array(background, float)) == pytest.approx(wanted)


def test_nauc_counts_ties_and_nan_against_the_detector():
    background = np.arange(10_000.0)
    assert [
        nauc(np.array([x]), background) for x in (1e4, 9999, 9994.5, 9000, np.nan)
    ] == pytest.approx([1, 0.9, 0.5, 0, 0])


def test_a_split_shares_no_target_and_keeps_its_guard():
    cube = np.indices((100, 30)).transpose(1, 2, 0)
    truth = [Point(line, 12, region=np.ones((4, 4), bool)) for line in (5, 25, 45, 58, 90)]
    (training, points), (test, rest) = split_scene(Scene(Path("s"), cube), truth, 10, 0)
    assert test.cube[0, 0, 0] - training.cube[-1, 0, 0] == 11
    assert all(
        abs(p.line - t.line - 1) <= 2 and p.region is None
        for p, t in zip(points, truth, strict=False)
    )
    assert len(points) >= 3
    assert [test.cube[p.line, 0, 0] for p in rest] == [t.line for t in truth[-len(rest) :]]
    with pytest.raises(HyperswathError, match="both sides"):
        split_scene(Scene(Path("s"), cube), truth[:1], 10, 0)


def test_a_split_leaves_more_than_one_target_to_test_on():
    cube = np.indices((100, 8)).transpose(1, 2, 0)
    lines = (0, 3, 6, 19, 22, 25, 28, 31, 34, 37, 40, 43, 70)
    truth = [Point(line, 3, region=np.ones((2, 2), bool)) for line in lines]
    training, test = split_scene(Scene(Path("s"), cube), truth, 10, 0)
    assert min(len(training[1]), len(test[1])) >= 3
    assert {test[0].cube[point.line, 0, 0] for point in test[1]} <= set(lines)
    assert not set(training[0].cube[:, 0, 0]) & set(test[0].cube[:, 0, 0])
    assert "only rough figures" in describe_split((Scene(Path("s"), cube), truth), training, test)


@needs_shared
def test_a_crowded_real_scene_keeps_three_targets_to_test_on():
    path = SHARED / "data/scenes/abu-urban-1.mat"
    scene = open_scene(path)
    training, test = split_scene(scene, read_points(Path(f"{path}:map"), [scene]), 10, 0)
    assert (len(training[1]), len(test[1])) == (4, 3)


def test_a_split_of_a_crowded_scene_blanks_the_targets_that_it_passes_through():
    """The targets are staggered in both directions, so that every cut passes through one."""
    truth = [Point(at, at, region=np.eye(8, dtype=bool)) for at in range(0, 72, 6)]
    cube = np.ones((74, 74, 1)) + np.eye(74)[..., None]
    training, test = split_scene(Scene(Path("s"), cube), truth, None, 0)
    assert min(len(training[1]), len(test[1])) >= 3
    assert 74 * 74 - training[0].cube.size - test[0].cube.size == 10 * 74
    for part, points in (training, test):  # a target's pixels are 2, and blank ones 0
        assert (part.cube == 2).sum() == 6 * len(points) + 2
    assert 0 in (training[0].cube.min(), test[0].cube.min())
    assert cube.min() == 1


def test_the_guard_narrows_for_close_targets_unless_it_is_given():
    scene = Scene(Path("s"), np.ones((40, 40, 1)))
    truth = [Point(line, 9, region=np.ones((2, 2), bool)) for line in (10, 18)]
    parts = split_scene(scene, truth, None, 0)
    assert "is 5 pixels wide" in describe_split((scene, truth), *parts)
    with pytest.raises(HyperswathError, match="smaller --guard"):
        split_scene(scene, truth, 10, 0)


@pytest.mark.parametrize(
    ("found", "alarms", "wanted"),
    [(8, 30, "good"), (7, 0, "fair"), (10, 31, "fair"), (4, 0, "poor"), (10, 101, "poor")],
)
def test_a_grade_needs_both_the_targets_and_few_false_alarms(found, alarms, wanted):
    assert grade(10, found, alarms, allowed=10) == wanted


@pytest.mark.parametrize(("threshold", "advice"), [(2, "try a higher"), (-1, "try a lower")])
def test_the_verdict_blames_the_threshold_when_the_ranking_is_right(threshold, advice):
    scores = np.zeros((20, 20))
    scores[9, 9] = 1
    maps, thresholds = {"Pixel Mode": scores, "ACE": -scores}, {"Pixel Mode": threshold}
    result = ClassResult("a", Truth.of([Point(9, 9)], scores.shape), maps, thresholds)
    assert verdict([result], 1e-4, False).startswith("Verdict: Poor.")
    assert advice in verdict([result], 1e-4, False)


def test_regions_count_every_pixel_and_points_their_best():
    scores = np.arange(200.0).reshape(20, 10)
    scores[0, 0] = np.nan
    truth = Truth.of([Point(10, 5), Point(0, 0, region=np.ones((1, 3), bool))], scores.shape)
    best, pixels, background = truth.split(scores)
    assert (best.tolist(), sorted(pixels)) == ([127, 2], [-np.inf, 1, 2, 127])
    assert len(background) == 200 - 7 * 7 - 2 * 4


def test_each_class_gets_the_baselines_that_it_would_alone(model, reflectance):
    pixels = reflectance.reshape(-1, 40)
    both = classical_detectors.classical_detectors(pixels, model.targets, model.examples)(pixels)
    alone = classical_detectors.classical_detectors(pixels, model.targets[1:], model.examples[1:])(
        pixels
    )
    for name, scores in alone.items():
        np.testing.assert_allclose(both[name][:, 1:], scores, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.slow
def test_evaluate_writes_figures_and_plots(model_path, survey, flight, tmp_path, split):
    truth = survey / "points.csv"
    if split:
        mask = np.zeros(flight.counts.shape[:2], "u1")
        mask[tuple(flight.targets[flight.targets[:, 2] == 1, :2].T)] = 1
        np.save(truth := tmp_path / "mask.npy", mask)
    references = ("--dark", survey / "dark.hdr", "--white", survey / "white.hdr")
    first = "--split" if split else model_path
    hyperswath(
        "evaluate", first, survey / "flight.hdr", "--truth", truth, "-o", tmp_path, *references
    )
    tables = json.loads((tmp_path / "evaluation.json").read_text())["tables"]
    assert len(tables) == (2 if split else 4)
    rows = {row["detector"]: row for row in tables[0]["rows"]}
    assert list(rows) == [
        "Pixel Mode",
        "Context Mode",
        "MI-ACE",
        "MI-SMF",
        "ACE",
        "MF",
        "SMF",
        "RX",
    ]
    assert min(rows[name]["AUC"] for name in ("Pixel Mode", "Context Mode", "MI-ACE")) > 0.999
    assert rows["Pixel Mode"]["found at 10 false"] == (1 if split else 3)
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "roc.png",
        "separability.png",
        "map.png",
    }
