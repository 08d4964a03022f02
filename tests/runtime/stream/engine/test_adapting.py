"""`hyperswath run` and `hyperswath detect` with a model that adapts."""

import time
from dataclasses import replace

import numpy as np
import pytest

from hyperswath import Detector
from hyperswath_runtime.adaptation.blocks import block_lines
from hyperswath_runtime.adaptation.record import DRIFTED
from hyperswath_runtime.stream.engine.batches import HOLD_S
from support.adaptation import found_and_false, records, relit
from support.commands import hyperswath, read_scores
from support.stream import collect, headers, running, summary

BLOCK = block_lines(83)


@pytest.fixture
def run(stack, adaptive_model_path, references):
    return lambda *options: stack.enter_context(running(adaptive_model_path, *references, *options))


def detections(folder):
    rows = (folder / "detections.csv").read_text().splitlines()[1:]
    return sorted(row.split(",")[:9] for row in rows)


def test_a_lossless_stream_equals_detect(
    run, camera, adaptive_model_path, references, long_flight, tmp_path
):
    counts = relit(long_flight, lines=slice(3 * BLOCK + 11, None))
    runtime = run("--lossless", "--once", "--record", live := tmp_path / "live")
    sender = camera(runtime.input, wait=True)
    for part in np.split(counts, np.sort(np.random.default_rng(0).integers(1, len(counts), 60))):
        sender.send(part) if len(part) else None
    sender.close()
    assert "extrapolated" not in runtime.wait()

    out = tmp_path / "out"
    printed = hyperswath("detect", adaptive_model_path, live / "raw.hdr", *references, "-o", out)
    assert "extrapolated" not in printed
    np.testing.assert_array_equal(*(read_scores(x, counts.shape) for x in (live, out)))
    assert detections(live) == detections(out)
    assert records(live) == records(out)
    first, *_, last = records(out)
    assert np.median(last["gains"]) == pytest.approx(2.5 * np.median(first["gains"]), rel=0.15)
    assert first["thresholds"] != last["thresholds"]


def test_live_lines_are_held_for_a_bounded_time_and_none_is_lost(run, camera, listen, flight):
    runtime = run()
    subscriber, sender = listen(runtime, "scores", "adaptation"), camera(runtime.input)
    began = time.monotonic()
    sender.send(relit(flight))
    messages = collect(subscriber, "scores")
    assert time.monotonic() - began > HOLD_S
    (state,), (first,) = headers(messages, "adaptation"), headers(messages, "scores")
    assert (first["line"], first["thresholds"]) == (0, state["thresholds"])
    status = collect(subscriber, "status")[-1].header
    assert (status["lines_scored"], status["lines_dropped"]) == (len(flight.counts), 0)
    assert status["adaptation"]["gains"] == state["gains"]
    assert status["thresholds"] == state["thresholds"]
    assert not status["warnings"]


def test_a_new_model_in_other_light_loses_no_line_and_warns_of_nothing(
    run, camera, adaptive_model_path, flight, tmp_path
):
    runtime = run("--once", "--record", tmp_path)
    sender, counts = camera(runtime.input, wait=True), relit(flight, 2.5, 0)
    sender.send(counts)
    hyperswath("control", "--to", runtime.input, "--model", adaptive_model_path)
    sender.send(counts)
    time.sleep(1.2 * HOLD_S)  # the status is renewed while the lines are held
    sender.close()
    runtime.wait()
    assert summary(tmp_path)["lines_scored"] == 2 * len(counts)
    assert [record["line"] for record in records(tmp_path)] == [0, len(counts)]
    assert not summary(tmp_path)["warnings"]


def test_frozen_gives_the_models_own_scores(run, camera, adaptive_model_path, flight, tmp_path):
    runtime = run("--frozen", "--lossless", "--once", "--record", tmp_path)
    sender = camera(runtime.input, wait=True)
    sender.send(flight.counts)
    sender.close()
    runtime.wait()
    detector = Detector.load(adaptive_model_path, dark=flight.dark, white=flight.white)
    scores = read_scores(tmp_path, flight.counts.shape)
    np.testing.assert_array_equal(scores, detector.score(flight.counts))
    assert [record["gains"] for record in records(tmp_path)] == [None]


def test_what_adaptation_cannot_mend_is_said_and_kept(
    run, camera, adaptive_model_path, references, long_flight, tmp_path
):
    counts = long_flight.counts[: 8 * BLOCK].copy()
    stripes = np.where(np.arange(40) % 8 < 4, 3, 0.1)  # no light looks like this
    counts[:BLOCK] = long_flight.dark + (counts[:BLOCK] - long_flight.dark).clip(0) * stripes
    runtime = run("--lossless", "--once", "--record", live := tmp_path / "live")
    sender = camera(runtime.input, wait=True)
    sender.send(counts)
    sender.close()
    assert DRIFTED in runtime.wait()
    assert DRIFTED in summary(live)["warnings"]
    assert not records(live)[-1]["warnings"]
    words = "detect", adaptive_model_path, live / "raw.hdr", *references, "-o", tmp_path / "out"
    assert DRIFTED in hyperswath(*words)


@pytest.mark.slow
def test_a_dark_alone_serves_from_training_to_the_stream(
    stack, camera, survey, long_flight, tmp_path
):
    model, dark = tmp_path / "model.hsw", ("--dark", survey / "dark.hdr")
    hyperswath(
        "train", survey / "flight.hdr", *dark, "--points", survey / "points.csv", "-o", model
    )
    flight = replace(long_flight, counts=long_flight.counts[: 2 * BLOCK])
    options = *dark, "--lossless", "--once", "--record", tmp_path / "live"
    runtime = stack.enter_context(running(model, *options))
    sender = camera(runtime.input, wait=True)
    sender.send(relit(flight))
    sender.close()
    runtime.wait()
    (record,), scores = (
        records(tmp_path / "live"),
        read_scores(tmp_path / "live", flight.counts.shape),
    )
    found, false = found_and_false(flight, scores > record["thresholds"])
    assert found > 0.6
    assert false < 2e-3
