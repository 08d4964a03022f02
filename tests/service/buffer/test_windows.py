import io
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hyperswath import Detector
from hyperswath_runtime.stream.client.subscriber import Message
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.detection_log import DetectionLog
from hyperswath_service.buffer.ring import LineRing
from hyperswath_service.buffer.stream_buffer import StreamBuffer
from hyperswath_service.buffer.tile import Margin
from hyperswath_service.follower import StreamFollower
from hyperswath_service.refusal import Refusal
from support.commands import hyperswath, read_scores
from support.service import array, memory, refusal

START = wire.Start("s", 64, 50, "<u4", "bip")


def numbered(first, count):
    """Lines in which each value is one more than the line's number."""
    numbers = np.arange(first + 1, first + 1 + count, dtype="<u4")
    return np.tile(numbers[:, None, None], (1, START.samples, START.bands))


@pytest.mark.parametrize("route", ["context", "stim"])
def test_neighbouring_windows_add_up_to_the_command_lines_scene(
    pair, route, flight, survey, model_path, tmp_path
):
    words = ["stim"] if route == "stim" else ["detect", model_path, "--mode", "context"]
    references = "--dark", survey / "dark.hdr", "--white", survey / "white.hdr"
    hyperswath(*words, survey / "flight.hdr", "-o", tmp_path, *references)
    expected = read_scores(tmp_path, flight.counts.shape)
    pair.fly(flight)
    for line, lines in ((0, 1), (1, 36), (37, 82), (119, 1)):
        for sample, samples in ((0, 22), (22, 1), (23, None)):
            window = {"line": line, "lines": lines, "sample": sample, "samples": samples}
            part = expected[line:, sample:][:lines, :samples]
            np.testing.assert_allclose(pair.scores(route, window), part, atol=2e-3)
    summary = pair.post(
        route, {"line": 37, "lines": 60, "sample": 23}, false_alarm_rate=0.01
    ).json()
    best = summary["detections"][0]
    assert best["peak"] == pytest.approx(expected[37:97, 23:].max(), abs=2e-3)
    assert best["peak"] == pytest.approx(expected[best["line"], best["sample"]].max(), abs=2e-3)


def test_a_camera_with_other_band_centres_is_resampled(pair, flight, model_path):
    centres = flight.wavelength_nm + 3
    pair.fly(replace(flight, wavelength_nm=centres))
    detector = Detector.load(
        model_path, dark=flight.dark, white=flight.white, wavelength_nm=centres
    )
    window = {"line": 7.0, "lines": 30, "sample": 11}  # to JSON, 7.0 is an integer
    expected = detector.context(flight.counts)[7:37, 11:]
    np.testing.assert_allclose(pair.scores("context", window), expected, atol=2e-3)


def test_tiles_and_spectra_are_what_the_camera_sent(pair, flight, reflectance, model_path):
    pair.fly(flight)
    window, at = {"line": 9, "lines": 20, "sample": 5, "samples": 11}, np.s_[9:29, 5:16]
    raw, values, scores = (
        array(pair.client.get("/v1/tile", params=window | {"values": kind}))
        for kind in ("raw", "calibrated", "scores")
    )
    detector = Detector.load(model_path, dark=flight.dark, white=flight.white)
    assert np.array_equal(raw, flight.counts[at])
    np.testing.assert_allclose(values, reflectance[at], atol=1e-6)
    np.testing.assert_allclose(scores, detector.score(flight.counts)[at], atol=1e-4)
    spectrum = pair.get("/v1/spectrum", line=10, sample=7)
    assert (spectrum["values"], spectrum["scores"]) == (
        values[1, 2].tolist(),
        scores[1, 2].tolist(),
    )
    assert spectrum["wavelength_nm"] == flight.wavelength_nm.tolist()
    picture = pair.client.get("/v1/tile", params=window, headers={"Accept": "image/*"})
    assert Image.open(io.BytesIO(picture.content)).size == (11, 20)


def test_a_window_that_cannot_be_had_says_which_way(pair, flight):
    with pair.camera(flight) as camera:
        for _ in range(3):
            camera.send(flight.counts)
        camera.line += 5
        camera.send(flight.counts[:60])
        held = pair.holds(camera)
        assert held["lines"] == held["capacity_lines"] < 425
        assert held["gaps"] == [{"line": 360, "lines": 5, "reason": "not received"}]
        first, margin = held["line"], held["margin"]
        for route in ("context", "stim"):
            for window, cause in (
                ({"line": first - 1}, (410, "left_buffer")),
                ({"line": 400, "stream": "other"}, (410, "left_buffer")),
                ({"line": 422}, (425, "not_yet")),
                ({"line": 357}, (409, "gap")),
                ({"line": 400, "sample": 80, "samples": 4}, (404, "outside")),
                ({"line": 400, "lines": 10**6}, (413, "too_large")),
            ):
                assert refusal(pair.post(route, {"lines": 4} | window)) == cause
            for line in (first + margin, 356, 365, 421 - margin):
                assert np.isfinite(pair.scores(route, {"line": line, "lines": 4})).all()
        assert refusal(pair.post("stim", {"line": 421, "lines": 4})) == (425, "not_yet")

        strip = pair.client.get("/v1/waterfall", params={"line": 358})
        alpha = np.array(Image.open(io.BytesIO(strip.content)))[:, 0, 3]
        assert alpha.tolist() == [255] * 2 + [0] * 5 + [255] * 60
    pair.status(state="ended")
    assert pair.post("stim", {"line": 421, "lines": 4}).status_code == 200
    assert refusal(pair.post("stim", {"line": 422, "lines": 4})) == (404, "outside")


@given(
    st.lists(st.tuples(st.sampled_from([0, 0, 1, 3, 40]), st.integers(1, 30)), min_size=1),
    st.integers(0, 30),
    st.integers(1, 9),
    st.builds(Margin, st.integers(0, 4), st.integers(1, 5)),
)
def test_a_window_is_right_or_rightly_refused(runs, back, count, margin):
    buffer, sent, stop = StreamBuffer(START, 1, memory(25 * START.line_bytes), 1), set(), 0
    for skipped, lines in runs:
        buffer.add_lines(stop + skipped, numbered(stop + skipped, lines))
        sent.update(range(stop + skipped, stop := stop + skipped + lines))
    lines = range(max(0, stop - back), max(0, stop - back) + count)
    needed, oldest = margin.around(lines), max(min(sent), stop - buffer.capacity)
    causes = {
        "left_buffer": lines.start < oldest or max(needed.start, min(sent)) < oldest,
        "not_yet": needed.stop > stop,
        "gap": not sent.issuperset(lines),
    }
    if any(causes.values()):
        with pytest.raises(Refusal) as refused:
            buffer.window(lines, range(3, 9), margin)
        assert causes[refused.value.cause]
    else:
        tile = buffer.window(lines, range(3, 9), margin)
        assert tile.cube[:, 0, 0].tolist() == [(n + 1) * (n in sent) for n in needed]
        assert np.array_equal(tile.cube[tile.inner], numbered(lines.start, count)[:, 3:9])


def test_a_window_is_never_half_overwritten():
    buffer, outcomes = StreamBuffer(START, 1, memory(40 * START.line_bytes), 1), set()
    buffer.add_lines(0, numbered(0, 40))
    done = threading.Event()

    def write():
        while not done.is_set():
            buffer.add_lines(buffer.lines.stop, numbered(buffer.lines.stop, 3))
            done.wait(1e-5)

    (writer := threading.Thread(target=write)).start()
    try:
        for turn in range(2000):
            first = buffer.lines.start + turn % 12
            try:
                tile = buffer.window(range(first, first + 20), range(START.samples))
                outcomes.add(np.array_equal(tile.cube, numbered(first, 20)))
            except Refusal as refused:
                outcomes.add(refused.cause)
    finally:
        done.set()
        writer.join()
    assert {True} <= outcomes <= {True, "left_buffer"}


def test_the_buffer_keeps_to_its_size_when_a_model_has_more_classes():
    buffer = StreamBuffer(START, 1, memory(1 << 20), 1)
    buffer.add_lines(0, numbered(0, 2))
    for line, classes in enumerate((1, 9)):
        buffer.add_scores(line, np.zeros((1, START.samples, classes), "f4"), f"of {classes}")
        assert 0.95 * 2**20 < buffer.raw.nbytes + buffer.scores.ring.nbytes <= 2**20


def test_a_stream_whose_memory_has_gone_to_the_next_is_not_read():
    follower = StreamFollower(None, memory(1 << 20), DetectionLog())
    buffers = []
    for name in "ab":
        start = wire.decode_header(wire.encode(START)) | {"stream": name, "classes": ["a"]}
        follower.take(Message("lines", start, None))
        follower.buffer.add_lines(0, numbered(ord(name), 5))
        buffers.append(follower.buffer)
    with pytest.raises(Refusal, match="left the buffer"):
        buffers[0].window(range(2), range(2))


def test_references_that_were_lost_with_some_lines_hold_from_the_loss_on():
    follower = StreamFollower(None, memory(1 << 20), DetectionLog())
    start = wire.decode_header(wire.encode(START)) | {"classes": ["a"]}

    def hear(kind, data=None, **fields):
        follower.take(Message("lines", {"type": kind, "stream": "s"} | fields, data))

    def announce(white):
        hear("start", **start)
        hear("references", np.stack([np.full((64, 50), level) for level in (0.0, white)]))

    announce(100)
    hear("lines", numbered(0, 10), line=0)
    hear("lines", numbered(15, 10), line=15)
    announce(200)
    window = follower.buffer.window
    assert window(range(9, 10), range(1)).by_band()[0, 0, 0] == pytest.approx(10 / 100)
    assert window(range(15, 16), range(1)).by_band()[0, 0, 0] == pytest.approx(16 / 200)
    assert follower.counts["lines_missed"] == 5


@given(
    st.integers(1, 9),
    st.lists(st.tuples(st.integers(0, 3), st.integers(1, 20)), min_size=1, max_size=6),
    st.integers(1, 4),
)
def test_a_ring_gives_back_its_latest_lines_however_they_wrap(capacity, writes, step):
    ring, sent, line = LineRing(memory(1 << 17), numbered(0, 1), capacity, 0), set(), 0
    for skipped, count in writes:
        ring.write(line + skipped, numbered(line + skipped, count))
        sent |= set(range(line + skipped, line := line + skipped + count))
    lines = range(ring.first, line + 2 * capacity, step)
    values = ring.read(lines, slice(3, 4), np.array([7]))
    assert values.ravel().tolist() == [(n + 1) * (n in sent) for n in lines]


def test_a_camera_whose_lines_go_into_a_reference_has_not_stalled(monkeypatch):
    follower = StreamFollower(object(), memory(1 << 20), DetectionLog())
    follower.status = {}
    start = wire.decode_header(wire.encode(START)) | {"classes": ["a"]}
    follower.take(Message("lines", start, None))
    later = time.monotonic() + 2.5
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert follower.state == "stalled"
    gap = {"type": "gap", "stream": "s", "line": 0, "lines": 1, "reason": "reference"}
    follower.take(Message("events", gap, None))
    assert follower.state == "live"
