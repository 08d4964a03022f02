"""Commands in flight."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from hyperswath import Detector, HyperswathError
from hyperswath_bench.speed.workloads import random_model
from hyperswath_core.model.model_file import load_model, save_model
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stream.client.control import command
from hyperswath_runtime.stream.protocol import wire
from support.commands import hyperswath
from support.stream import collect, headers, running, until


def test_a_model_takes_over_between_batches_with_no_line_lost(
    run, listen, camera, flight, model, scores, tmp_path
):
    save_model(random_model(40, classes=3), tmp_path / "new.hsw")
    new = Detector.load(tmp_path / "new.hsw", dark=flight.dark, white=flight.white)
    wanted = {model.id: scores, new.model.id: new.score(flight.counts)}
    runtime = run("--once", "-o", tmp_path / "out")
    subscriber, sender = listen(runtime, "scores"), camera(runtime.input)
    sender.send(flight.counts)
    messages = collect(subscriber, "scores")
    with ThreadPoolExecutor() as pool:
        swap = pool.submit(
            hyperswath, "control", "--to", runtime.input, "--model", tmp_path / "new.hsw"
        )
        while not swap.done():
            sender.send(flight.counts)
            messages += collect(subscriber, "scores")
    assert json.loads(swap.result())["model"] == new.model.id
    sender.send(flight.counts)
    assert sender.close()["lines_scored"] == sender.line
    batches = [m for m in messages + collect(subscriber) if m.topic == "scores"]
    assert list(dict.fromkeys(m.header["model"] for m in batches)) == list(wanted)
    for batch in batches:
        np.testing.assert_array_equal(batch.data, wanted[batch.header["model"]])
    runtime.wait()
    parts = [open_scene(path).cube.shape for path in (tmp_path / "out").glob("scores*.hdr")]
    assert sorted(shape[2] for shape in parts) == [2, 3]
    assert sum(shape[0] for shape in parts) == sender.line


def test_a_bad_model_leaves_the_old_in_place(run, camera, flight, model, model_path, tmp_path):
    runtime = run()
    sender = camera(runtime.input)
    sender.wait_until_ready()
    wrong = replace(model, student=replace(model.student, bias3=model.student.bias3 + 0.5))
    save_model(wrong, tmp_path / "wrong.hsw")
    save_model(random_model(41), tmp_path / "other.hsw")
    for file, cause in (
        (model_path.read_bytes()[:-999], "The file is damaged"),
        ((tmp_path / "wrong.hsw").read_bytes(), "test vectors"),
        ((tmp_path / "other.hsw").read_bytes(), "41 bands"),
    ):
        with pytest.raises(HyperswathError, match=cause):
            command(runtime.input, wire.Model(), file)
    assert command(runtime.input, wire.Status())["model"] == model.id
    sender.send(flight.counts)
    assert sender.close()["lines_scored"] == 120


def test_the_false_alarm_rate_sets_the_thresholds(run, camera, flight, model, scores):
    runtime = run()
    sender = camera(runtime.input)
    sender.wait_until_ready()
    with pytest.raises(HyperswathError, match="rate must be from"):
        command(runtime.input, wire.Rate(2))
    command(runtime.input, wire.Rate(0.05))
    sender.send(flight.counts)
    assert sender.close()["alarms"] == (scores > model.thresholds["pixel"].at(0.05)).sum() > 500


def test_references_are_taken_from_the_live_lines(listen, camera, flight, model_path, tmp_path):
    dark, white = (np.round(x).astype("u2") for x in (flight.dark, flight.white))

    def take(which, level):
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(command, runtime.input, wire.Reference(which, 4))
            until(lambda: sender.send(np.stack([level - 1, level + 1])) or reply.done())
        return reply.result()

    with running(model_path, "--once", "-o", tmp_path) as runtime:
        with pytest.raises(HyperswathError, match="no stream"):
            command(runtime.input, wire.Reference("dark"))
        subscriber, sender = listen(runtime, "scores"), camera(runtime.input)
        sender.wait_until_ready()
        take("dark", dark)
        with pytest.raises(HyperswathError, match="not clearly above dark"):
            take("white", dark)
        take("white", white)
        sender.send(flight.counts)
        sender.close()
        messages = collect(subscriber)
        runtime.wait()
    wanted = Detector(load_model(model_path)).score(
        (flight.counts - dark.astype(float)) / (white - dark)
    )
    scored = np.concatenate([m.data for m in messages if m.topic == "scores"])
    np.testing.assert_allclose(scored[-120:], wanted, atol=1e-3)
    assert (
        sum(gap["lines"] for gap in headers(messages, "gap") if gap["reason"] == "reference") == 12
    )
    np.testing.assert_array_equal(open_scene(tmp_path / "white.hdr").cube[0], white)


@pytest.mark.parametrize("stated_by", ["option", "camera"])
def test_a_white_file_loses_its_saturated_values_as_live_lines_do(
    stated_by, camera, flight, model_path, tmp_path
):
    dark, white = (np.round(x).astype("u2") for x in (flight.dark, flight.white))
    lines = np.stack([white, white, white])
    lines[0, 10:20] = lines[:, 30, 5] = 4095  # a glint, and an element that is always saturated
    np.save(tmp_path / "dark.npy", dark)
    np.save(tmp_path / "white.npy", lines)
    words = ["--dark", tmp_path / "dark.npy", "--white", tmp_path / "white.npy"]
    words += ["--saturation", 4095] * (stated_by == "option")
    with running(model_path, "--once", "--lossless", "-o", tmp_path / "out", *words) as runtime:
        sender = camera(runtime.input, saturation=4095 if stated_by == "camera" else None)
        sender.send(flight.counts)
        sender.close()
        runtime.wait()
    wanted = Detector.load(model_path, dark=dark, white=white).score(flight.counts)
    wanted[:, 30] = np.nan
    np.testing.assert_array_equal(open_scene(tmp_path / "out/scores.hdr").cube, wanted)
