"""Lines from a camera to scores and detections, between real processes."""

import csv
import json
import signal
import time

import numpy as np
import pytest

from hyperswath import HyperswathError, Sender
from hyperswath_bench.speed.workloads import random_model
from hyperswath_core.model.model_file import save_model
from hyperswath_runtime.detections.record import PIXEL_FIELDS
from support.commands import hyperswath, read_scores
from support.stream import collect, headers, running, summary, until


def table(path, columns):
    with path.open() as file:
        return sorted([row[name] for name in columns] for row in csv.DictReader(file))


def accounted(messages):
    """The numbers of the lines that were scored, and of those named in gaps."""
    scored = [h["line"] + i for h in headers(messages, "scores") for i in range(h["shape"][0])]
    return scored, [h["line"] + i for h in headers(messages, "gap") for i in range(h["lines"])]


def test_a_lossless_replay_equals_detect(run, listen, model_path, survey, references, tmp_path):
    rate = ("--false-alarm-rate", "0.03")
    hyperswath(
        "detect", model_path, survey / "flight.hdr", "-o", tmp_path / "file", *references, *rate
    )
    runtime = run("--lossless", "--once", "-o", tmp_path / "live", *rate)
    subscriber = listen(runtime, "scores", "detections")
    hyperswath("replay", survey / "flight.hdr", "--to", runtime.input, "--rate", 700)
    messages = collect(subscriber)
    runtime.wait()

    wanted = read_scores(tmp_path / "file", (120, 83))
    np.testing.assert_array_equal(read_scores(tmp_path / "live", (120, 83)), wanted)
    np.testing.assert_array_equal(
        np.concatenate([m.data for m in messages if m.topic == "scores"]), wanted
    )
    columns = [*PIXEL_FIELDS, "longitude", "latitude"]
    found = table(tmp_path / "file/detections.csv", columns)
    assert len(found) > 20
    assert table(tmp_path / "live/detections.csv", columns) == found
    published = [
        d for h in headers(messages, "detections") if not h["open"] for d in h["detections"]
    ]
    assert sorted([str(d[name]) for name in columns] for d in published) == found
    assert len(json.loads((tmp_path / "live/detections.geojson").read_text())["features"]) == len(
        found
    )
    counts = summary(tmp_path / "live")
    assert (counts["lines_scored"], counts["lines_dropped"], counts["malformed_messages"]) == (
        120,
        0,
        0,
    )


def test_a_lone_line_is_scored_without_waiting_for_a_batch(run, listen, camera, flight, scores):
    runtime = run()
    subscriber = listen(runtime, "scores")
    camera(runtime.input, layout="bip").send(flight.counts[:1], times=[12.5])
    message = collect(subscriber, "scores")[-1]
    np.testing.assert_array_equal(message.data, scores[:1])
    assert message.header["time"] == [12.5]


def test_the_camera_is_never_blocked_and_every_line_is_accounted_for(run, listen, camera, flight):
    runtime = run("--once")
    subscriber, sender = listen(runtime, "scores"), camera(runtime.input)
    sender.wait_until_ready()
    runtime.process.send_signal(signal.SIGSTOP)
    while not sender.lines_dropped:  # would hang here if a frozen runtime could block it
        sender.send(flight.counts)
    runtime.process.send_signal(signal.SIGCONT)
    done = sender.close()
    scored, dropped = accounted(collect(subscriber))
    assert sorted(scored + dropped) == list(range(sender.line))
    assert (done["lines_scored"], done["lines_dropped"]) == (len(scored), len(dropped))
    assert len(dropped) >= sender.lines_dropped


@pytest.mark.parametrize("lossless", [False, True])
def test_overload_drops_the_oldest_unless_lossless(
    stack, references, listen, camera, flight, lossless, tmp_path
):
    save_model(random_model(40, units=(256, 128)), slow_model := tmp_path / "slow.hsw")
    options = "--once", "--backend", "onnx", "--threads", "1", *["--lossless"] * lossless
    runtime = stack.enter_context(running(slow_model, *references, *options))
    subscriber, sender = listen(runtime), camera(runtime.input, wait=True)
    lines = np.tile(flight.counts, (8, 1, 1))
    for _ in range(20):
        sender.send(lines)
    done, gaps = sender.close(), headers(collect(subscriber), "gap")
    assert done["lines_scored"] + done["lines_dropped"] == sender.line
    assert {gap["reason"] for gap in gaps} == (set() if lossless else {"overload"})
    assert all(gap["line"] + gap["lines"] < sender.line for gap in gaps)


def test_a_stalled_subscriber_holds_up_nothing(run, listen, camera, flight):
    runtime = run("--lossless", "--once")
    listen(runtime, "scores", "lines", "detections")
    sender = camera(runtime.input, wait=True)
    for _ in range(250):
        sender.send(flight.counts)
    assert sender.close()["lines_scored"] == 250 * 120
    runtime.wait()


def test_the_camera_may_start_first_and_outlive_a_killed_runtime(
    run, listen, camera, flight, scores, tmp_path_factory
):
    endpoint = f"ipc://{tmp_path_factory.mktemp('s')}/in"
    sender = camera(endpoint)
    sender.send(flight.counts[:10])
    first = run("--lossless", source=endpoint)
    sender.wait_until_ready()
    first.process.kill()
    first.process.wait()
    subscriber = listen(run(source=endpoint), "scores")
    messages = []
    while not headers(messages, "scores"):
        sender.send(flight.counts[:1])
        messages += filter(None, [subscriber.receive(0.02)])
    sender.close()
    messages += collect(subscriber)
    scored, dropped = accounted(messages)
    assert sorted(scored + dropped) == list(range(sender.line))
    np.testing.assert_array_equal(
        next(m.data for m in messages if m.topic == "scores")[0], scores[0]
    )


def test_a_restarted_camera_takes_over_but_a_second_one_does_not(run, camera, flight, tmp_path):
    runtime = run("-o", tmp_path)
    first = camera(runtime.input)
    first.send(flight.counts[:7])
    first.wait_until_ready()
    with pytest.raises(HyperswathError, match="Another camera"):
        camera(runtime.input).wait_until_ready()
    first.__exit__(RuntimeError)  # gone, with no end of stream
    time.sleep(0.1)
    second = camera(runtime.input)
    second.send(flight.counts[:5])
    second.close()
    runtime.stop()
    assert [(s["reason"], s["lines_scored"]) for s in summary(tmp_path)["streams"]] == [
        ("was replaced", 7),
        ("has ended", 5),
    ]
    assert [len(table(tmp_path / f"stream-000{n}/lines.csv", ["line"])) for n in (1, 2)] == [7, 5]


def test_a_mismatch_is_refused_in_words_that_reach_the_sender(run, camera, flight):
    runtime = run()
    with pytest.raises(HyperswathError, match=r"refused.*cover"):
        camera(runtime.input, wavelength_nm=flight.wavelength_nm + 300).wait_until_ready()
    with (
        pytest.raises(HyperswathError, match="83 samples"),
        Sender(runtime.input, 50, 40) as narrow,
    ):
        narrow.wait_until_ready()
    assert camera(runtime.input, wavelength_nm=flight.wavelength_nm).close()["line"] == 0


def test_raw_counts_without_references_are_not_scored(model_path, survey):
    with running(model_path, "--once") as runtime:
        assert "level of the training" in hyperswath(
            "replay", survey / "flight.hdr", "--to", runtime.input, fails=True
        )
        assert "0 lines scored, 120 dropped" in runtime.wait(1)


def test_detections_have_a_time_and_a_place(run, listen, camera, flight, model, scores):
    runtime = run("--false-alarm-rate", "0.01")
    subscriber, sender = listen(runtime, "detections"), camera(runtime.input, fov_deg=90)
    for line in range(120):
        sender.send(flight.counts[line, None], [1000 + line], [(line * 1e-5, 10, 41.5, 0)])
    sender.close()
    messages = collect(subscriber)
    assert {message.topic for message in messages} <= {"detections", "events", "status"}
    found = [one for header in headers(messages, "detections") for one in header["detections"]]
    assert len(found) > 20
    for one in found:
        line, sample, label = one["line"], one["sample"], model.classes.index(one["class"])
        assert (one["time"], one["model"]) == (1000 + line, model.id)
        assert one["peak"] == pytest.approx(scores[line, sample, label], abs=1e-4)
        east = (sample - 41) / 111_319.5  # one metre to a sample, on the equator
        assert (one["longitude"], one["latitude"]) == pytest.approx(
            (10 + east, line * 1e-5), abs=2e-8
        )


def test_an_endless_object_is_reported_while_it_lasts(run, listen, camera, flight, scores):
    runtime = run("--false-alarm-rate", "0.01")
    subscriber, sender = listen(runtime, "detections"), camera(runtime.input)
    line, sample, _ = np.unravel_index(scores.argmax(), scores.shape)
    sender.send(flight.counts[line, None].repeat(50, 0))
    header = collect(subscriber, "detections")[-1].header
    assert header["open"]
    assert any(d["sample"] == sample and d["last_line"] == 49 for d in header["detections"])


def test_status_counts_invalid_pixels_and_warns_of_drift(run, listen, camera, flight):
    runtime = run()
    subscriber, sender = listen(runtime), camera(runtime.input)

    def status_after(lines):
        sender.send(lines)
        until(lambda: collect(subscriber, "status")[-1].header["lines_scored"] == sender.line)
        return collect(subscriber, "status")[-1].header

    lines = flight.counts.copy()
    lines[3, :5] = 65535
    status = status_after(lines)
    assert (status["pixels_invalid"], status["warnings"]) == (5, [])
    assert 0 < status["latency_ms"]["p50"] <= status["latency_ms"]["p99"]
    assert status["alarm_rate"] == pytest.approx(status["alarms"] / (2 * (120 * 83 - 5)))
    assert "far from the training data" in status_after(flight.counts * 3)["warnings"][0]


def test_a_subscriber_can_ask_for_the_start_and_references_again(run, camera, listen):
    runtime = run()
    subscriber = listen(runtime, "lines")
    camera(runtime.input).wait_until_ready()
    first = collect(subscriber, "references")
    subscriber.refresh()
    again = collect(subscriber, "references")
    assert headers(again, "start")[0] == headers(first, "start")[0]
