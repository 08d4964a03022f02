"""A camera, a consumer and a command client written from docs/protocol.md alone."""

import json
from itertools import count

import numpy as np
import pytest
import zmq

from support.stream import running

NAMES = (f"page-{number}" for number in count())
MIB = 2**20


def frame(kind, **fields):
    return json.dumps({"v": 1, "type": kind, **fields}).encode()


def receive(socket):
    assert socket.poll(30_000), "timed out"
    return socket.recv_multipart()


class Camera:
    def __init__(self, socket, counts, layout):
        self.socket, self.counts = socket, counts
        self.fixed = {"stream": next(NAMES), "dtype": "<u2", "layout": layout}

    def send(self, *frames):
        self.socket.send_multipart(frames)

    def reply(self):
        (header,) = receive(self.socket)
        reply = json.loads(header)
        return self.reply() if reply["type"] == "warning" else reply

    def start(self, **fields):
        _, samples, bands = self.counts.shape
        self.send(frame("start", **self.fixed | {"samples": samples, "bands": bands} | fields))
        return self.reply()

    def lines(self, first, stop, **fields):
        block = self.counts[first:stop].astype("<u2")
        times = [1e9 + line for line in range(first, stop)]
        header = self.fixed | {"line": first, "time": times, "shape": block.shape} | fields
        ordered = block.transpose(0, 2, 1) if self.fixed["layout"] == "bil" else block
        return frame("lines", **header), ordered.tobytes()

    def end(self, line):
        self.send(frame("end", stream=self.fixed["stream"], line=line))
        return self.reply()


class Consumer:
    def __init__(self, socket, topics):
        self.socket = socket
        for topic in (*topics, "status"):
            socket.subscribe(topic)
        self.until("status")

    def until(self, kind):
        """The topic, header and array of every message up to the first of that type."""
        messages = []
        while not messages or messages[-1][1]["type"] != kind:
            topic, header, *raw = receive(self.socket)
            header = json.loads(header)
            assert header["v"] == 1
            array = decode(header, *raw) if raw else None
            messages.append((topic.decode(), header, array))
        return messages


def decode(header, raw):
    lines, samples, bands = header["shape"]
    values = np.frombuffer(raw, header["dtype"])
    if header["layout"] == "bil":
        return values.reshape(lines, bands, samples).transpose(0, 2, 1)
    return values.reshape(lines, samples, bands)


def of(messages, kind):
    return [(header, array) for _, header, array in messages if header["type"] == kind]


def check_scores(messages, scores, lines):
    batches = of(messages, "scores")
    assert [h["line"] + i for h, array in batches for i in range(len(array))] == list(lines)
    assert [time for h, _ in batches for time in h["time"]] == [1e9 + line for line in lines]
    assert np.allclose(np.concatenate([a for _, a in batches]), scores[lines], 1e-4, 1e-3, True)


@pytest.fixture(scope="module")
def runtime(model_path, survey):
    references = "--dark", survey / "dark.hdr", "--white", survey / "white.hdr"
    with running(model_path, *references, "--lossless") as started:
        yield started
        started.stop()


@pytest.fixture
def connect():
    context, sockets = zmq.Context(), []

    def connected(kind, endpoint):
        sockets.append(context.socket(kind))
        sockets[-1].connect(endpoint)
        return sockets[-1]

    yield connected
    context.destroy(linger=0)


@pytest.fixture
def driver(runtime, connect, flight):
    return lambda layout="bil": Camera(connect(zmq.DEALER, runtime.input), flight.counts, layout)


@pytest.fixture
def consumer(runtime, connect):
    return lambda *topics: Consumer(connect(zmq.SUB, runtime.output), topics)


@pytest.fixture
def command(runtime, connect):
    socket = connect(zmq.DEALER, runtime.input)

    def ask(kind, *frames, **fields):
        socket.send_multipart([frame(kind, **fields), *frames])
        return json.loads(receive(socket)[0])

    return ask


@pytest.mark.parametrize("layout", ["bil", "bip"])
def test_the_plain_course(driver, consumer, flight, scores, layout):
    camera, listener = driver(layout), consumer("scores", "lines", "events")
    ready = camera.start()
    assert (ready["type"], ready["lossless"]) == ("ready", True)
    for first, stop in [(0, 1), (1, 8), (8, 120)]:
        camera.send(*camera.lines(first, stop))
    done = camera.end(120)
    expected = {"type": "done", "lines_in": 120, "lines_scored": 120, "problem": None}
    assert done.items() >= expected.items()
    messages = listener.until("end")
    check_scores(messages, scores, range(120))
    assert np.array_equal(np.concatenate([a for _, a in of(messages, "lines")]), flight.counts)
    dark, white = of(messages, "references")[0][1]
    assert np.allclose(dark, flight.dark)
    assert np.allclose(white, flight.white)


def test_repeated_skipped_backward_and_far_line_numbers(driver, consumer, scores):
    camera, listener = driver(), consumer("scores", "events")
    camera.start()
    camera.send(*camera.lines(0, 10))
    camera.send(*camera.lines(0, 10))
    camera.send(*camera.lines(5, 15))
    camera.send(*camera.lines(20, 30))
    camera.send(*camera.lines(16, 18))
    camera.send(*camera.lines(30, 31, line=100_031))
    camera.send(*camera.lines(30, 40))
    assert [camera.reply()["type"] for _ in range(3)] == ["malformed"] * 3
    done = camera.end(43)
    assert (done["lines_in"], done["lines_scored"], done["lines_dropped"]) == (35, 35, 8)
    messages = listener.until("end")
    check_scores(messages, scores, [*range(15), *range(20, 40)])
    gaps = sorted((h["line"], h["lines"], h["reason"]) for h, _ in of(messages, "gap"))
    assert gaps == [(15, 5, "not received"), (40, 3, "not received")]


def test_each_malformed_message_is_counted_and_skipped(driver, consumer, command, scores):
    camera, listener = driver(), consumer("scores", "events")
    camera.start()
    before = command("status")["malformed_messages"]
    header, array = camera.lines(100, 101)
    faults = [
        camera.lines(100, 101, shape=[1, 40, 83]),
        camera.lines(100, 101, dtype="<i2"),
        camera.lines(100, 101, layout="bip"),
        camera.lines(100, 101, time=[]),
        camera.lines(100, 101, time=[float("nan")]),
        camera.lines(100, 101, nav=[None, None]),
        camera.lines(100, 101, line=-1),
        camera.lines(100, 101, v=2),
        camera.lines(100, 101, padding="x" * MIB),
        (header, array[:-1]),
        (header, array + b"\0\0"),
        (header, bytes(33 * MIB)),
        (header,),
        (header, array, array),
        (header[:-5], array),
        (b"", header, array),
        (array,),
        (b"[]",),
        (frame("unheard of"),),
        (frame("end", stream=camera.fixed["stream"], line=110), array),
    ]
    for line, fault in enumerate(faults):
        camera.send(*fault)
        reply = camera.reply()
        assert reply["type"] == "malformed", line
        assert reply["reason"]
        camera.send(*camera.lines(line, line + 1, unknown_field=1))
    assert camera.end(len(faults))["lines_dropped"] == 0
    check_scores(listener.until("end"), scores, range(len(faults)))
    assert command("status")["malformed_messages"] == before + len(faults)


def test_lines_before_start_are_answered_with_announce(driver, consumer, scores):
    camera, listener = driver(), consumer("scores", "events")
    camera.send(*camera.lines(0, 5))
    assert camera.reply()["type"] == "announce"
    assert camera.start(line=5)["type"] == "ready"
    camera.send(*camera.lines(5, 9))
    assert camera.start(line=9)["type"] == "ready"
    camera.send(*camera.lines(9, 12))
    assert camera.end(12)["lines_scored"] == 7
    check_scores(listener.until("end"), scores, range(5, 12))


def test_a_stream_that_does_not_fit_and_a_second_camera_are_refused(driver):
    camera, other = driver(), driver()
    assert camera.start(bands=39)["type"] == "refused"
    assert camera.start()["type"] == "ready"
    camera.send(*camera.lines(0, 5))
    assert camera.start(line=5)["type"] == "ready"
    assert other.start()["type"] == "refused"
    assert camera.end(5)["lines_scored"] == 5


def test_a_subscriber_to_detections_gets_no_arrays(driver, consumer, command, scores):
    camera, listener = driver(), consumer("detections", "events")
    status = command("status")
    camera.start()
    camera.send(*camera.lines(0, 120))
    done = camera.end(120)
    messages = listener.until("end")
    assert {topic for topic, *_ in messages} <= {"detections", "events", "status"}
    assert all(array is None for *_, array in messages)
    found = []
    for header, _ in of(messages, "detections"):
        if not header["open"]:
            assert header["number"] == len(found)
            found += header["detections"]
    assert len(found) == done["detections"] > 0
    assert sum(one["size"] for one in found) == (scores > status["thresholds"]).sum()
    for one in found:
        peak = scores[one["line"], one["sample"], status["classes"].index(one["class"])]
        assert one["peak"] == pytest.approx(peak, abs=1e-3)
        assert (one["time"], one["latitude"]) == (1e9 + one["line"], None)


def test_commands(command, model_path):
    before = command("status")
    assert command("rate", false_alarm_rate=0.5)["type"] == "refused"
    assert command("model", b"not a model")["type"] == "refused"
    assert command("status")["thresholds"] == before["thresholds"]
    assert np.less(command("rate", false_alarm_rate=0.1)["thresholds"], before["thresholds"]).all()
    command("rate", false_alarm_rate=before["false_alarm_rate"])
    swapped = command("model", model_path.read_bytes())
    assert (swapped["model"], swapped["thresholds"]) == (before["model"], before["thresholds"])
