"""Many scenes on the local cores."""

import json
import os
import shutil
import sys
from collections import Counter
from filecmp import cmp

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import savemat

from hyperswath import Detector
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.archive.scene_scorer import strips_of
from hyperswath_runtime.stim.scorer import Stim
from support.archives import DETECT, REFERENCES, SLOW, STIM, contents, rows
from support.commands import hyperswath, read_scores
from support.stored import RELEASES


def long_scene(campaign):
    return open_scene(campaign / "scenes/long.hdr", campaign / "dark.hdr", campaign / "white.hdr")


@pytest.mark.parametrize("words", [DETECT, SLOW], ids=["pixel", "context"])
def test_strips_give_the_whole_scenes_scores_and_objects(campaign, alone, flight, words):
    cube, mode = long_scene(campaign).cube, "pixel" if words == DETECT else "context"
    detector = Detector.load(campaign / "model.hsw", dark=flight.dark, white=flight.white)
    scores = read_scores(alone(*words) / "long", cube.shape)
    assert len(strips_of(cube.shape, quick=True)) > 2
    if mode == "pixel":
        np.testing.assert_array_equal(scores, detector.score(cube))
    else:
        np.testing.assert_allclose(scores, detector.context(cube), 0, 1e-4)
    found = rows(alone(*words) / "long")
    for k, threshold in enumerate(detector.model.thresholds[mode].at(1e-4)):
        labels, _ = ndimage.label(scores[..., k] > threshold, np.ones((3, 3)))
        sizes = [int(row["size"]) for row in found if row["class"] == detector.classes[k]]
        assert sorted(sizes) == sorted(np.bincount(labels.ravel())[1:])
    assert max(int(row["size"]) for row in found) >= len(cube)


def test_stim_in_strips_is_stim_on_the_whole_scene(campaign, alone):
    scene = long_scene(campaign)
    whole, _ = Stim(calibration=scene.calibration).score(scene.cube)
    scores = read_scores(alone(*STIM) / "long", whole.shape)[..., 0]
    np.testing.assert_allclose(scores, whole, atol=1e-5)


def test_the_merged_files_list_every_scenes_detections(alone):
    output = alone(*DETECT)
    merged = rows(output)
    assert (peaks := [float(row["peak"]) for row in merged]) == sorted(peaks, reverse=True)
    for name, cell in {
        "long": "long",
        "day2/short": "day2/short",
        "=unmapped": "'=unmapped",
    }.items():
        own = [
            {"scene": cell, "longitude": "", "latitude": ""} | row for row in rows(output / name)
        ]
        assert own
        assert own == [row for row in merged if row["scene"] == cell]
    features = json.loads((output / "detections.geojson").read_text())["features"]
    assert len(features) == len(merged)
    assert {f["properties"]["scene"] for f in features if not f["geometry"]} == {"=unmapped"}


def test_more_threads_change_nothing(campaign, alone, tmp_path):
    hyperswath(*DETECT, *REFERENCES, "-o", tmp_path, "--threads", 6, cwd=campaign)
    assert contents(tmp_path) == contents(alone(*DETECT))


def test_a_recordings_own_detections_are_never_replaced(tmp_path):
    shutil.copytree(RELEASES[0], tmp_path, dirs_exist_ok=True)
    (raw,) = tmp_path.rglob("raw.hdr")
    before = contents(tmp_path)
    assert "holds a recording" in hyperswath("stim", raw, "-o", raw.parent, fails=True)
    hyperswath("stim", raw.parent, "-o", raw.parent)
    assert contents(tmp_path).items() > before.items()


def test_a_merged_list_and_a_scenes_own_never_replace_each_other(campaign, alone, tmp_path):
    one = ("detect", "model.hsw", "scenes/day2/short.hdr")
    hyperswath(*DETECT, *REFERENCES, "-o", tmp_path, cwd=campaign)
    for words in (one, DETECT):
        printed = hyperswath(*words, *REFERENCES, "-o", tmp_path, cwd=campaign)
        for name in ("detections.csv", "detections.geojson"):
            assert cmp(tmp_path / name, alone(*DETECT) / "day2/short" / name, shallow=False)
            assert cmp(tmp_path / f"all-{name}", alone(*DETECT) / name, shallow=False)
    assert "all-detections.csv" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_and_a_large_packed_scene(reflectance, model_path, tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / os.fsdecode(b"gr\xfcn.npy"), reflectance)
    savemat(tmp_path / "in" / "large.mat", {"cube": np.tile(reflectance, (45, 1, 1))})
    hyperswath("detect", model_path, "in", "-o", "out", "--threads", 2, cwd=tmp_path)
    counts = Counter(row["scene"] for row in rows(tmp_path / "out"))
    assert counts["large"] == 45 * counts["gr\ufffdn"] > 0


def test_each_scene_can_have_references_of_its_own(flight, model_path, tmp_path):
    for gain, name in enumerate(["x", "y"], 1):
        (folder := tmp_path / "scenes" / name).mkdir(parents=True)
        for prefix, values in {
            "": flight.counts,
            "DARKREF_": flight.dark,
            "WHITEREF_": flight.white,
        }.items():
            np.save(folder / f"{prefix}{name}.npy", gain * values)
    own = ("--dark", "{folder}/DARKREF_{name}.npy", "--white", "{folder}/WHITEREF_{name}.npy")
    hyperswath("detect", model_path, "scenes", "-o", "out", *own, cwd=tmp_path)
    expected = Detector.load(model_path, dark=flight.dark, white=flight.white).score(flight.counts)
    for name in ("x/x", "y/y"):
        np.testing.assert_array_equal(
            read_scores(tmp_path / "out" / name, expected.shape), expected
        )


def test_a_fault_of_the_job_is_told_once_and_a_scenes_warning_names_it(
    reflectance, model_path, tmp_path
):
    np.save(tmp_path / "usual.npy", reflectance)
    np.save(tmp_path / "bright.npy", 25 * reflectance)
    words = ("detect", model_path, "usual.npy", "bright.npy", "-o", "out")
    printed = hyperswath(*words, "--backend", "abacus", cwd=tmp_path, fails=True)
    assert printed.count("no back end") == 1
    printed = hyperswath(*words, "--dark", "lost.hdr", "--white", "x", cwd=tmp_path, fails=True)
    assert printed.count("lost.hdr") == 1
    (warning,) = (x for x in hyperswath(*words, cwd=tmp_path).splitlines() if "the level" in x)
    assert warning.startswith("bright.npy: ")
