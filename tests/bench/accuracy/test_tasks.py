import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from hyperswath.commands.bench.app import app
from hyperswath_bench.accuracy import tasks
from hyperswath_bench.accuracy.task_baselines import baseline_scores
from hyperswath_bench.accuracy.task_figures import found_and_flagged, ranking
from hyperswath_core.errors import InputError
from hyperswath_core.progress import no_progress
from hyperswath_core.scenes.envi_writer import envi_writer
from hyperswath_runtime.detections.record import Detection
from hyperswath_train.recipes import DEFAULT, RECIPES

SHORT = replace(DEFAULT, teacher_steps=180, student_steps=500)
PLACES = np.array([(0, 1), (10, 30), (30, 10), (48, 48)])


def planted(seed):
    """Return noise with four one-pixel targets, and its truth."""
    cube, truth = (
        1 + 0.02 * np.random.default_rng(seed).normal(size=(50, 50, 20)),
        np.zeros((50, 50)),
    )
    cube[tuple(PLACES.T)] += 0.15 * np.sin(np.arange(20))
    truth[tuple(PLACES.T)] = 1, 2, 3, 4
    return cube.astype("f4"), truth.astype(int)


def write_task(folder, truth=None):
    folder.mkdir(parents=True)
    for seed, name in enumerate(("train.hdr", "test.hdr")):
        with envi_writer(folder / name, "bip", {}) as append:
            append(planted(seed)[0])
    np.savetxt(folder / "points.csv", PLACES, "%d", ",", header="line,sample", comments="")
    np.save(folder / "truth.npy", planted(1)[1] if truth is None else truth)


def test_ranking_counts_targets_and_pixels_and_holds_ties_and_nan_against_the_detector():
    scores, truth = np.zeros((1, 2004)), np.zeros((1, 2004), int)
    scores[0, :4], truth[0, :4] = (5, 0, 3, 9), (1, 1, 7, -1)
    assert ranking(scores, truth) == pytest.approx((1 + 2 / 3) / 2)
    scores[0, -1] = np.nan  # one false alarm in 2,000 is half of the rate's range
    assert ranking(scores, truth) == pytest.approx((1 + 2 / 3) / 4)


def test_a_detection_that_is_mostly_background_finds_nothing():
    truth = np.zeros((20, 20), int)
    truth[1, 1:3], truth[10, 10], truth[19, 19] = (1, -1), 2, 3
    close, flood = Detection("", 1, 1, 5, 0, 0, 2, 0, 2), Detection("", 9, 9, 27, 0, 7, 13, 7, 13)
    assert found_and_flagged([close, flood], truth) == (1 / 3, (3 + 26) / 396)
    assert found_and_flagged([], truth) == (0, 0)


def test_only_the_adapted_baseline_survives_an_offset():
    (training, _), (test, truth) = planted(0), planted(1)
    assert all(ranking(s, truth) == 1 for s in baseline_scores(training, PLACES, test).values())
    shifted = baseline_scores(training, PLACES, test + np.sin(np.arange(20)))
    assert ranking(shifted["MI-ACE adapted"], truth) == 1 > ranking(shifted["MI-ACE"], truth)


@pytest.mark.parametrize("options", [[], ["--frozen"]], ids=["adapted", "frozen"])
@pytest.mark.slow
def test_the_command_trains_once_and_weighs_folders_equally(tmp_path, monkeypatch, caplog, options):
    for name in ("easy/a", "easy/b", "easy/library"):
        write_task(tmp_path / name)
    shutil.move(tmp_path / "easy/library/points.csv", tmp_path / "easy/library/spectrum.csv")
    write_task(tmp_path / "wrong/a", np.roll(planted(1)[1], 20, axis=0))
    trainings, build_model = [], tasks.build_model
    monkeypatch.setitem(RECIPES, "default", SHORT)
    monkeypatch.setattr(tasks, "build_model", lambda *a: trainings.append(a) or build_model(*a))
    words = ["tasks", tmp_path / "easy", tmp_path / "wrong", "--json", tmp_path / "out.json"]
    CliRunner().invoke(app, [*map(str, words), *options], catch_exceptions=False)

    tables = json.loads((tmp_path / "out.json").read_text())["tables"]
    each, _, ranked, listed = (table["rows"] for table in tables)
    means = [first | second for first, second in zip(ranked, listed, strict=True)]
    assert [row["task"] for row in each] == ["easy/a", "easy/b", "wrong/a"]
    assert len(trainings) == 1
    assert "no points: library" in caplog.text
    for column in ("Pixel", "Pixel found", "Context found", "MI-ACE", "hindsight"):
        assert [row[column] for row in means] == [1, 0, 0.5]
    assert means[1]["Pixel flooded"] == 1


def test_bad_tasks_are_refused_by_name(tmp_path):
    settings = tasks.TaskSettings(SHORT, 0, 1e-4, frozen=False)
    with pytest.raises(InputError, match="holds no task"):
        tasks.task_accuracy([tmp_path], settings, no_progress)
    write_task(tmp_path / "small", np.eye(3, dtype=int))
    with pytest.raises(InputError, match=r"small: truth\.npy must have the test scene's shape"):
        tasks.task_accuracy([tmp_path], settings, no_progress)
