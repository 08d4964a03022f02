"""Odd but well-formed input, long outages, and peers that stop at a bad moment."""

import signal

import numpy as np
import pytest
import zmq

from hyperswath import HyperswathError, Sender
from hyperswath_bench.speed.live_runtime import memory_mb
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stream.client.control import command
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import Transport, send_frames
from support.commands import hyperswath
from support.stream import collect, headers, running, summary, until

METRES = (1, 0, 500_000, 0, -1, 4_000_000)


def detections(messages):
    return [one for header in headers(messages, "detections") for one in header["detections"]]


def test_a_map_that_cannot_be_used_is_refused_at_the_start(run, camera, flight, tmp_path):
    runtime, file = run(), tmp_path / "crs.txt"
    file.write_text("+proj=longlat +datum=WGS84")
    faults = [{"crs": crs} for crs in ("nonsense", "EPSG:1", f"EPSG:{10**30}", "4326", str(file))]
    faults += [{"crs": 'LOCAL_CS["bench"]'}, {"envi": {"map info": "{UTM,1,1,x,y,1,1,16,S}"}}]
    for fault in faults:
        with pytest.raises(HyperswathError, match=r"refused.*The map's"):
            camera(runtime.input, map={"crs": "", "transform": METRES} | fault).wait_until_ready()
    with camera(runtime.input, map={"crs": "EPSG:32616", "transform": METRES}) as sender:
        sender.send(flight.counts)
    assert "120 lines scored" in runtime.stop()


def test_extreme_places_and_times_cost_no_line_and_no_recording(
    run, listen, camera, flight, tmp_path
):
    runtime = run("--lossless", "--false-alarm-rate", "0.01", "-o", tmp_path)
    subscriber, far = listen(runtime, "detections"), (1e308, 1e308, 1e308, 0, 1, 0)
    for crs, transform in [
        ("EPSG:4326", METRES),
        ("EPSG:4326", far),
        ("EPSG:3857", (1, 0, 1e18, 0, 1, 0)),
    ]:
        with camera(runtime.input, map={"crs": crs, "transform": transform}) as sender:
            sender.send(flight.counts)
        places = {(one["longitude"], one["latitude"]) for one in detections(collect(subscriber))}
        assert places == {(None, None)}
    sender = camera(runtime.input, fov_deg=179.999, line=2**53 - 121)
    fixes = [(89.9999999, 360, 1e8, 1e308), (None,) * 4, (91, 0, 0, 0), (0, 0, 0, np.inf)]
    sender.send(flight.counts, [1e308, -1e308, np.nan, np.inf] * 30, fixes * 30)
    assert sender.close()["lines_scored"] == 120
    placed = [one for one in detections(collect(subscriber)) if one["latitude"] is not None]
    assert placed
    assert all(abs(one["latitude"]) <= 90 and abs(one["longitude"]) <= 180 for one in placed)
    runtime.stop()
    assert len(list(tmp_path.glob("*/detections.geojson"))) == 4
    for path in tmp_path.glob("*/raw.hdr"):
        np.testing.assert_array_equal(open_scene(path).cube, flight.counts)


def test_lines_far_below_the_dark_are_a_warning(run, listen, camera, flight):
    runtime = run()
    subscriber, sender = listen(runtime), camera(runtime.input)
    sender.send(flight.counts)
    collect(subscriber, "start")
    sender.send(np.ones_like(flight.counts))
    warnings = until(lambda: collect(subscriber, "status")[-1].header["warnings"])
    assert "far from the training data" in warnings[0]
    assert sender.close()["lines_scored"] == 240


def test_a_camera_goes_on_after_an_outage_of_any_length(run, camera, flight, tmp_path):
    runtime = run("--once", "--no-raw", "-o", tmp_path)
    sender, lines = camera(runtime.input), flight.counts.repeat(30, 0).transpose(0, 2, 1)
    lines = np.ascontiguousarray(lines).transpose(0, 2, 1)
    sender.wait_until_ready()
    runtime.process.send_signal(signal.SIGSTOP)
    while sender.lines_dropped <= wire.MAX_JUMP:
        sender.send(lines, copy=False)
    runtime.process.send_signal(signal.SIGCONT)
    sender.wait = True
    sender.send(flight.counts)
    assert sender.close()["lines_scored"] == 120
    runtime.wait()
    counts = summary(tmp_path)
    assert counts["lines_scored"] + counts["lines_dropped"] == sender.line
    assert counts["malformed_messages"] == 0
    assert len(open_scene(tmp_path / "stream-0002/scores.hdr").cube) == 120


def test_nothing_waits_for_ever_on_a_silent_camera(run, camera, flight, tmp_path):
    lossless, live = run("--lossless", "--once", "-o", tmp_path), run("--once")
    gone, idle = camera(lossless.input), camera(live.input)
    gone.send(flight.counts)
    until(lambda: command(lossless.input, wire.Status())["lines_scored"])
    gone.__exit__(RuntimeError)
    idle.wait_until_ready()
    with pytest.raises(HyperswathError, match="sent no line"):
        command(live.input, wire.Reference("dark"))
    idle.send(flight.counts)
    assert idle.close()["lines_scored"] == 120
    assert "went away at line 120" in lossless.wait(1)
    np.testing.assert_array_equal(open_scene(tmp_path / "raw.hdr").cube, flight.counts)


def test_a_lossless_sender_gives_up_on_a_killed_runtime(run, camera, flight):
    runtime = run("--lossless")
    sender = camera(runtime.input, timeout_s=1)
    sender.wait_until_ready()
    runtime.process.kill()
    with pytest.raises(HyperswathError, match="No runtime answered"):
        until(lambda: sender.send(flight.counts))
    assert sender.lines_dropped == 0


def test_a_subscriber_takes_a_crowd_of_detections(model_path, listen, reflectance, scores):
    line = np.zeros((1, 20_000, 40), "f4")
    line[0, ::2] = reflectance[np.unravel_index(scores.argmax(), scores.shape)[:2]]
    with running(model_path, "--lossless", "--false-alarm-rate", "0.01") as runtime:
        subscriber = listen(runtime, "detections")
        with Sender(runtime.input, 20_000, 40, "f4") as sender:
            sender.send(line)
        messages = collect(subscriber)
    assert len(detections(messages)) == messages[-1].header["detections"] >= 10_000


def test_a_message_of_very_many_frames_is_malformed_and_not_held(run, camera, flight):
    runtime = run()
    with Transport() as transport:
        socket = transport.connect(zmq.DEALER, runtime.input, 4, 4)
        socket.send(wire.encode(wire.Status()))
        socket.recv()
        before = memory_mb(runtime.process.pid, "VmHWM")
        send_frames(socket, [wire.encode(wire.Status()), *[b""] * 200_000])
        assert "this has more" in wire.decode_header(socket.recv())["reason"]
    assert memory_mb(runtime.process.pid, "VmHWM") - before < 30  # ZeroMQ's own part is 13
    assert camera(runtime.input).close()["type"] == "done"


def test_a_replayed_recording_keeps_times_places_and_saturation(run, camera, flight, tmp_path):
    runtime = run("--lossless", "--false-alarm-rate", "0.01", "-o", tmp_path)
    level = float(np.quantile(flight.counts.max(2), 0.9))
    with camera(runtime.input, fov_deg=40, saturation=level, line=1000) as sender:
        for line in [*range(50), *range(60, 120)]:
            sender.line, fix = 1000 + line, (48 + line * 1e-5, 11, 100, 3) if line % 7 else None
            sender.send(flight.counts[line, None], [1e9 + line / 3], [fix])
    first, again = tmp_path / "stream-0001", tmp_path / "stream-0002"
    with (first / "lines.csv").open("a") as file:
        file.write("1120,10")
    header = (first / "raw.hdr").read_text()
    (first / "raw.hdr").write_text(header.replace("hyperswath saturation", "as first released"))
    hyperswath("replay", first / "raw.hdr", "--to", runtime.input)
    hyperswath("replay", first / "raw.hdr", "--to", runtime.input, "--saturation", 1)
    runtime.stop()
    found = [
        sorted(row.split(",")[9:] for row in (folder / "detections.csv").read_text().splitlines())
        for folder in (first, again)
    ]
    assert found[0] == found[1]
    assert sum(bool(row[0]) for row in found[0]) > 10
    assert (first / "scores.img").read_bytes() == (again / "scores.img").read_bytes()
    assert summary(tmp_path)["streams"][2]["pixels_invalid"] == 120 * 83


def test_mistakes_at_the_sender_get_a_sentence(run, camera, flight, survey, tmp_path):
    runtime = run("--lossless")
    replay = "replay", survey / "flight.hdr", "--to", runtime.input
    assert "120 lines scored" in hyperswath(*replay, "--rate", "inf")
    with pytest.raises(HyperswathError, match="A timeout is"):
        camera(runtime.input, timeout_s=np.nan)
    (tmp_path / "own.key_secret").write_text(f'curve\n    public-key = "{"0" * 40}"\n')
    assert "no secret key" in hyperswath(*replay, "--keys", tmp_path, fails=True)
    sender = camera(runtime.input)
    with pytest.raises(HyperswathError, match="A fix is"):
        sender.send(flight.counts[:1], nav=[(48, 11)])
    sender.close()
    with pytest.raises(HyperswathError, match="has ended"):
        sender.send(flight.counts)
