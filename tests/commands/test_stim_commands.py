import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread
from PIL import Image

from hyperswath import stim_descriptors
from hyperswath_bench.speed.stim import mixed_scene
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stim.fusion import EQUAL, load_fusion
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_train.stim_tuning.tuning import make_cases, read_truth
from support.commands import hyperswath, read_scores

SHAPE, SPOTS = (70, 60, 24), [(10, 12), (33, 45), (58, 20)]


@pytest.fixture
def scenes(tmp_path):
    """Three scenes with anomalies at SPOTS, and a mask of them."""
    mask = np.zeros(SHAPE[:2], "u1")
    mask[tuple(np.transpose(SPOTS))] = 1
    np.save(tmp_path / "mask.npy", mask)
    for seed in range(3):
        cube = mixed_scene(*SHAPE, seed).astype("f4")
        cube[mask > 0] += 900 * np.sin(np.arange(SHAPE[2]))
        np.save(tmp_path / f"{seed}.npy", cube)
    return [tmp_path / f"{seed}.npy" for seed in range(3)]


def test_stim_writes_what_the_library_gives(scenes, tmp_path):
    out, cube = tmp_path / "out", np.load(scenes[0])
    hyperswath("stim", scenes[0], "-o", out, "--weights", "equal", "--descriptors", "--radius", 2)
    assert np.array_equal(open_scene(out / "descriptors.hdr").cube, stim_descriptors(cube, 2))
    hyperswath("stim", scenes[0], "-o", out)
    assert np.array_equal(read_scores(out, SHAPE)[..., 0], Stim().score(cube)[0])
    rows = csv.DictReader((out / "detections.csv").read_text("utf-8-sig").splitlines())
    assert sorted((int(row["line"]), int(row["sample"])) for row in rows) == SPOTS
    assert imread(out / "quicklook.png").shape[1] > SHAPE[1]
    assert not (out / "descriptors.hdr").exists()


def test_a_background_scene_sets_the_scale_and_must_share_the_units(scenes, tmp_path):
    cube, out = np.load(scenes[0]), tmp_path / "out"
    np.save(tile := tmp_path / "tile.npy", cube[:30])
    hyperswath("stim", tile, "-o", out, "--background", scenes[0])
    np.testing.assert_allclose(
        read_scores(out, (30, 60))[:23, :, 0], Stim().score(cube)[0][:23], atol=1e-5
    )
    np.save(tile, cube / 1e4)
    assert "same units" in hyperswath(
        "stim", tile, "-o", out, "--background", scenes[0], fails=True
    )


def test_tune_writes_a_file_that_stim_takes(scenes, tmp_path):
    path = tmp_path / "weights.json"
    printed = hyperswath("tune", *scenes, "-o", path, "--search-threshold")
    assert "2.npy" in printed
    assert f"false-alarm rate of {load_fusion(path).false_alarm_rate:.2g}" in printed
    document = json.loads(path.read_text())
    assert (document["version"], document["labels"]) == (1, "implants")
    assert document["tuned"] == document["front"][0]["fusion"]
    assert imread(tmp_path / "weights.png").shape[1] > 500
    hyperswath("stim", scenes[0], "-o", tmp_path / "out", "--weights", path)
    expected, _ = Stim(load_fusion(path)).score(np.load(scenes[0]))
    assert np.array_equal(read_scores(tmp_path / "out", SHAPE)[..., 0], expected)


def test_tune_does_not_plot_over_its_mask(scenes, tmp_path):
    Image.fromarray(np.load(tmp_path / "mask.npy")).save(mask := tmp_path / "a.png")
    printed = hyperswath("tune", scenes[0], "--truth", mask, "-o", tmp_path / "a.json", fails=True)
    assert "is an input" in printed


def test_one_scene_is_split_into_areas_that_share_no_target(scenes, tmp_path):
    scene, points = open_scene(scenes[0]), tmp_path / "points.csv"
    points.write_text("line,sample\n" + "".join(f"{i + 1},{j - 2}\n" for i, j in SPOTS))
    weights, scores = np.array(Stim().fusion.weights), Stim().score(scene.cube)[0]
    for labels in (points, tmp_path / "mask.npy"):
        searched, held = make_cases(Stim(), [scene], read_truth([labels], [scene]))
        found = [case.scores(weights)[0].item() for case in (*searched, *held)]
        assert (len(held), found) == (1, pytest.approx([scores[spot] for spot in SPOTS]))
    points.write_text("line,sample\n10,12\n")
    with pytest.raises(InputError, match="held out"):
        make_cases(Stim(), [scene], read_truth([points], [scene]))


@pytest.mark.parametrize("count", [1, 3])
def test_pseudo_labels_are_searched_on_but_never_judged_by(scenes, tmp_path, count):
    opened = [open_scene(path) for path in scenes[:count]]
    truth = read_truth([tmp_path / "mask.npy"] * count, opened)
    searched, held = make_cases(Stim(EQUAL), opened, truth, pseudo_labels=True)
    assert [len(case.starts) for case in searched] == [70 * count] * 2
    assert [len(case.starts) for case in held] == [count]


def test_tuning_needs_no_torch():
    code = "import sys, hyperswath_train.stim_tuning.tuning; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
