"""Runs that are stopped, fail in part, or meet changed inputs."""

import os
import pickle
import shutil
import signal
from concurrent.futures import Future

import numpy as np
import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.scenes.opening import SceneOptions
from hyperswath_runtime.archive import scene_scorer, steps
from hyperswath_runtime.archive.attempts import StepResult
from hyperswath_runtime.archive.jobs import DetectJob
from hyperswath_runtime.archive.pools import StepPool
from hyperswath_runtime.archive.run import Archive
from hyperswath_runtime.archive.step_runner import StepRunner
from support.archives import REFERENCES, SLOW, contents, go_on, kept_strips, rows, under_way
from support.commands import hyperswath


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
    job = DetectJob(tmp_path / "m.hsw", model.id, "pixel", 1e-4, "numba")
    shutil.copy(survey / "model.hsw", job.model)
    options = SceneOptions(tmp_path / "low.odd", tmp_path / "high.hdr")

    def skipped():
        archive = Archive(job, [tmp_path / "a.odd", tmp_path], options, tmp_path / "out")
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
    job = DetectJob(campaign / "model.hsw", model.id, "pixel", 1e-4, "numba")
    options = SceneOptions(campaign / "dark.hdr", tmp_path / "white.hdr")
    run = steps.JobRun(job, "key", "token", 1, 0, False)
    plan, strips = steps.begin(
        steps.SceneTask(run, campaign / "scenes/long.hdr", options, tmp_path, True)
    )
    assert len(pickle.dumps(plan)) < 5000  # nothing that was loaded travels
    os.utime(tmp_path / "white.img", (1e9, 1e9))
    steps.clear_caches()  # as on a worker that has just joined
    with pytest.raises(InputError, match="changed while"):
        steps.score_strip(plan, strips[0])


def test_finishing_frees_the_strips_and_can_be_done_again(campaign, model, tmp_path, monkeypatch):
    monkeypatch.setattr(scene_scorer, "QUICK_STRIP_PIXELS", 1)
    job = DetectJob(campaign / "model.hsw", model.id, "pixel", 1e-4, "numba")
    options = SceneOptions(campaign / "dark.hdr", campaign / "white.hdr")
    run = steps.JobRun(job, "key", "token", 1, 0, False)
    plan, strips = steps.begin(
        steps.SceneTask(run, campaign / "scenes/long.hdr", options, tmp_path, True)
    )
    for strip in strips:
        steps.score_strip(plan, strip)
    assert len(list(plan.kept.folder.iterdir())) == len(strips) > 1
    steps.finish(plan)
    first = (tmp_path / "scores.img").read_bytes()
    assert not list(plan.kept.folder.iterdir())
    steps.finish(plan)
    assert (tmp_path / "scores.img").read_bytes() == first


def test_steps_that_died_together_are_tried_alone(survey, model, tmp_path):
    """Here a step takes down its worker if the first scene's is among those running."""
    job = DetectJob(survey / "model.hsw", model.id, "pixel", 1e-4, "numba")
    run, options = (
        steps.JobRun(job, "", "", 1, 0, False),
        SceneOptions(survey / "dark.hdr", survey / "white.hdr"),
    )
    tasks = [
        steps.SceneTask(run, survey / "flight.hdr", options, tmp_path / x, True) for x in "abc"
    ]
    running, doomed = {}, set()

    def submit(step):
        running[future := Future()] = step
        if any(one.args[0] is tasks[0] for one in running.values()):
            doomed.update(running)
        future.set_result(None)
        return future

    def take(future):
        step = running.pop(future)
        return StepResult(failure="died", died=True) if future in doomed else step()

    outcomes = StepRunner(
        tasks, StepPool(submit, take, lambda: 2, 1, 0), lambda *_: None
    ).outcomes()
    assert {one.number: bool(one.found) for one in outcomes} == {0: False, 1: True, 2: True}
