"""Many scenes on the local cores."""

import json
import os
import pickle
import shutil
import signal
import sys
from collections import Counter
from concurrent.futures import Future

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import savemat

from archive_helpers import (
    DETECT,
    REFERENCES,
    SLOW,
    STIM,
    contents,
    go_on,
    kept_strips,
    rows,
    under_way,
)
from helpers import hyperswath, read_scores
from hyperswath import Detector
from hyperswath_core.errors import InputError
from hyperswath_core.open_scene import Reading, open_scene
from hyperswath_runtime.archive import steps
from hyperswath_runtime.archive.attempts import Attempt
from hyperswath_runtime.archive.driver import Driver
from hyperswath_runtime.archive.jobs import DetectJob
from hyperswath_runtime.archive.pools import Pool
from hyperswath_runtime.archive.run import Archive
from hyperswath_runtime.archive.scorer import strips_of
from hyperswath_runtime.stim.scorer import Stim
from stored_helpers import RELEASES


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


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_goes_on_from_its_strips(campaign, alone, tmp_path, stop):
    with under_way(campaign, tmp_path, "--threads", "1") as process:
        process.send_signal(stop)
        go_on(process)
    assert not (tmp_path / "long" / "scores.img").exists()
    torn, whole = sorted(kept_strips(tmp_path), key=os.path.getmtime)[:2]
    os.truncate(torn, 1000)
    os.link(whole, witness := tmp_path / "witness")
    written = witness.stat().st_mtime_ns
    hyperswath(*SLOW, *REFERENCES, "-o", tmp_path, cwd=campaign)
    assert witness.stat().st_mtime_ns == written
    witness.unlink()
    assert contents(tmp_path) == contents(alone(*SLOW))


def test_bad_scenes_are_named_and_only_what_changed_is_done_again(survey, model_path, tmp_path):
    scenes, output = tmp_path / "scenes", tmp_path / "scenes" / "out"
    scenes.mkdir()
    for name in "abcd":
        for suffix in (".hdr", ".img"):
            shutil.copy(survey / f"flight{suffix}", scenes / f"{name}{suffix}")
    os.truncate(scenes / "b.img", 5000)
    np.save(scenes / "mask.npy", np.ones((120, 83), bool))
    np.save(scenes / "preview.npy", np.ones((12, 8, 3), "u1"))
    np.save(scenes / "e.npy", np.ones((9, 83, 7)))
    references = ("--dark", survey / "dark.hdr", "--white", survey / "white.hdr")

    def scored(*options, fails=False):
        printed = hyperswath(
            "detect", model_path, scenes, "-o", output, *references, *options, fails=fails
        )
        done = [line for line in printed.splitlines() if " detections, in " in line]
        return printed, "".join(sorted(line.split(".hdr")[0][-1] for line in done))

    printed, done = scored(fails=True)
    assert done == "acd"
    assert printed.count("is a mask or a picture") == 2
    assert all(text in printed for text in ("2 of 5", "b.hdr: the header calls", "e.npy has 83"))
    assert {row["scene"] for row in rows(output)} == set("acd")
    shutil.copy(survey / "flight.img", scenes / "b.img")
    (scenes / "e.npy").unlink()
    assert scored()[1] == "b"
    assert {row["scene"] for row in rows(output)} == set("abcd")
    (scenes / "a.img").touch()
    (output / "d" / "scores.img").unlink()
    assert scored()[1] == "ad"
    assert scored("--false-alarm-rate", 1e-2)[1] == "abcd"


def test_strips_of_other_settings_are_not_taken_up(campaign, alone, tmp_path):
    with under_way(campaign, tmp_path, "--threads", "1", "--saturation", "900"):
        pass
    hyperswath(*SLOW, *REFERENCES, "-o", tmp_path, cwd=campaign)
    assert contents(tmp_path) == contents(alone(*SLOW))


def test_a_change_to_any_input_is_noticed_and_a_viewers_files_are_not(survey, model, tmp_path):
    for name, copy in {"flight": "a", "dark": "low", "white": "high"}.items():
        shutil.copy(survey / f"{name}.hdr", tmp_path / f"{copy}.hdr")
        shutil.copy(survey / f"{name}.img", tmp_path / f"{copy}.odd")
    job = DetectJob(tmp_path / "m.hsw", model.id, model.classes, "pixel", 1e-4, "numba")
    shutil.copy(survey / "model.hsw", job.model)
    reading = Reading(tmp_path / "low.odd", tmp_path / "high.hdr")

    def skipped():
        archive = Archive(job, [tmp_path / "a.odd", tmp_path], reading, tmp_path / "out")
        ((_, outcome),) = archive.run(None, 1)
        return outcome.found.earlier

    assert not skipped()
    for name in ("a.odd.aux.xml", "a.sta", "a.png"):
        (tmp_path / name).touch()
    assert skipped()
    for name in ("a.hdr", "a.odd", "low.hdr", "low.odd", "high.odd", "m.hsw"):
        os.utime(tmp_path / name, (1e9, 1e9))
        assert [skipped(), skipped()] == [False, True], name


def test_references_that_change_under_a_run_are_never_mixed(campaign, model, tmp_path):
    for name in ("white.hdr", "white.img"):
        shutil.copy(campaign / name, tmp_path)
    job = DetectJob(campaign / "model.hsw", model.id, model.classes, "pixel", 1e-4, "numba")
    reading = Reading(campaign / "dark.hdr", tmp_path / "white.hdr")
    run = steps.Run(job, "key", "token", 1, 0, False)
    plan, strips = steps.begin(
        steps.Order(run, campaign / "scenes/long.hdr", reading, tmp_path, True)
    )
    assert len(pickle.dumps(plan)) < 5000  # nothing that was loaded travels
    os.utime(tmp_path / "white.img", (1e9, 1e9))
    steps.forget()  # as on a worker that has just joined
    with pytest.raises(InputError, match="changed while"):
        steps.score_strip(plan, strips[0])


def test_steps_that_died_together_are_tried_alone(survey, model, tmp_path):
    """Here a step takes down its worker if the first scene's is among those running."""
    job = DetectJob(survey / "model.hsw", model.id, model.classes, "pixel", 1e-4, "numba")
    run, reading = (
        steps.Run(job, "", "", 1, 0, False),
        Reading(survey / "dark.hdr", survey / "white.hdr"),
    )
    orders = [steps.Order(run, survey / "flight.hdr", reading, tmp_path / x, True) for x in "abc"]
    running, doomed = {}, set()

    def submit(step):
        running[future := Future()] = step
        if any(one.args[0] is orders[0] for one in running.values()):
            doomed.update(running)
        future.set_result(None)
        return future

    def take(future):
        step = running.pop(future)
        return Attempt(failure="died", died=True) if future in doomed else step()

    outcomes = Driver(orders, Pool(submit, take, lambda: 2, 1, 0), lambda *_: None).outcomes()
    assert {one.number: bool(one.found) for one in outcomes} == {0: False, 1: True, 2: True}


def test_a_recordings_own_detections_are_never_replaced(tmp_path):
    shutil.copytree(RELEASES[0], tmp_path, dirs_exist_ok=True)
    (raw,) = tmp_path.rglob("raw.hdr")
    before = contents(tmp_path)
    for scene in (raw, raw.parent):
        assert "holds a recording" in hyperswath("stim", scene, "-o", raw.parent, fails=True)
    assert contents(tmp_path) == before


def test_a_merged_list_and_a_scenes_own_never_replace_each_other(campaign, alone):
    one, several = alone(*DETECT) / "long", alone(*DETECT)
    words = ("detect", "model.hsw", "scenes/long.hdr", *REFERENCES, "-o", several)
    assert "several scenes" in hyperswath(*words, cwd=campaign, fails=True)
    assert "a single scene" in hyperswath(*DETECT, *REFERENCES, "-o", one, cwd=campaign, fails=True)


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
