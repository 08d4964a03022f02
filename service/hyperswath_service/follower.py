"""Listening to the runtime, and keeping what it publishes."""

import logging
import time
from collections import Counter, deque
from threading import Event
from typing import Literal

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_runtime.detections.record import Detection
from hyperswath_runtime.stream.client.subscriber import Message, Subscriber
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.detection_log import DetectionLog
from hyperswath_service.buffer.stream_buffer import StreamBuffer, overlap
from hyperswath_service.refusal import Refusal

log = logging.getLogger(__name__)

State = Literal["no stream", "no runtime", "waiting", "live", "stalled", "ended"]
SILENT_S, STALLED_S = 3.0, 2.0  # with no message at all; with no lines
REFRESH_S = 1.0  # each one has the runtime send its references again
RATE_STATUSES = 4


class StreamFollower:
    def __init__(
        self, subscriber: Subscriber | None, memory: Array, detection_log: DetectionLog
    ) -> None:
        self.subscriber, self.memory, self.detection_log = subscriber, memory, detection_log
        self.buffer: StreamBuffer | None = None
        self.status: wire.Header | None = None  # the runtime's latest
        self.lines_per_s = 0.0
        self.counts = Counter(lines_buffered=0, lines_missed=0, detections_missed=0)
        self._statuses: deque[wire.Header] = deque(maxlen=RATE_STATUSES)
        self._open: tuple[float, list[Detection]] = (0.0, [])
        self._heard = self._lines_heard = self._refreshed = -SILENT_S
        self._next_detection: int | None = None
        self._lost_at: int | None = None  # the line after the latest loss, until it is made good
        self._stale = self._announcing = False

    @property
    def runtime_is_up(self) -> bool:
        return self.status is not None and time.monotonic() - self._heard < SILENT_S

    @property
    def state(self) -> State:
        if not self.subscriber:
            return "no stream"
        if self.buffer and self.buffer.end is not None:
            return "ended"
        if not self.runtime_is_up:
            return "no runtime"
        if not self.buffer:
            return "waiting"
        return "live" if time.monotonic() - self._lines_heard < STALLED_S else "stalled"

    @property
    def open_detections(self) -> list[Detection]:
        heard, detections = self._open
        return detections if time.monotonic() - heard < STALLED_S and self.state == "live" else []

    def buffer_of(self, stream: str) -> StreamBuffer:
        """The current one, which has to be that stream's if one is named."""
        if not (buffer := self.buffer):
            why = "No stream has begun" if self.subscriber else "The service has no --stream"
            raise Refusal("no_stream", f"{why}, so there is no buffer.")
        if stream not in ("", buffer.start.stream):
            raise Refusal("left_buffer", f"The buffer holds another stream, {buffer.start.stream}.")
        return buffer

    def run(self, stopping: Event) -> None:
        assert self.subscriber
        with self.subscriber:
            while not stopping.is_set():
                if message := self.subscriber.receive(0.1):
                    self.take(message)
                if self._stale and time.monotonic() - self._refreshed > REFRESH_S:
                    self._stale, self._refreshed = False, time.monotonic()
                    self.subscriber.refresh()

    def take(self, message: Message) -> None:
        header, buffer, kind = message.header, self.buffer, message.header["type"]
        self._heard = time.monotonic()
        announcing, self._announcing = self._announcing, kind == "start"
        if kind == "status":
            self._note_status(header)
        elif kind == "changed":
            self._stale = True
            self.status = self.status and self.status | header | {"type": "status"}
        elif kind == "start":
            self._begin(header)
        elif not buffer or header.get("stream") != buffer.start.stream:
            self._stale = True
        elif kind == "lines" and message.data is not None:
            self._add_lines(buffer, header["line"], message.data)
        elif kind == "scores" and message.data is not None and buffer.end is None:
            buffer.add_scores(header["line"], message.data, header["model"])
        elif kind == "references" and message.data is not None:
            # New references that come as part of an announcement were first sent during a loss.
            lost_at, self._lost_at = self._lost_at if announcing else None, None
            buffer.set_references(message.data, buffer.lines.stop if lost_at is None else lost_at)
        elif kind == "detections":
            self._add_detections(buffer, header)
        elif kind == "gap":
            lines = range(header["line"], header["line"] + header["lines"])
            buffer.reasons.append((lines, header["reason"]))
            self._lines_heard = self._heard  # the camera sends, as while a reference is taken
        elif kind == "end":
            self._count_missed(buffer, header["line"])
            buffer.end = header["line"]

    def _begin(self, header: wire.Header) -> None:
        start, old = msgspec.convert(header, wire.Start), self.buffer
        if old and old.end is None and old.start == start:
            return
        if old:
            old.give_up()
        number = old.number + 1 if old else 1
        self.buffer = StreamBuffer(start, len(header["classes"]), self.memory, number)
        self._lines_heard, self._next_detection, self._lost_at = time.monotonic(), None, None
        log.info("Stream %s: the buffer takes %d lines.", start.stream, self.buffer.capacity)

    def _add_lines(self, buffer: StreamBuffer, first: int, cube: Array) -> None:
        if first < buffer.lines.stop or buffer.end is not None:  # begun again under the same name
            buffer.end, self._stale = buffer.end or buffer.lines.stop, True
            return
        if self._count_missed(buffer, first):
            self._stale, self._lost_at = True, first
        buffer.add_lines(first, cube)
        self.counts["lines_buffered"] += len(cube)
        self._lines_heard = time.monotonic()

    def _count_missed(self, buffer: StreamBuffer, next_line: int) -> int:
        """The lines before this one that are not here, and that the runtime has not given up."""
        stop = buffer.lines.stop
        if not buffer.raw or next_line <= stop:
            return 0
        recent = [gap for gap, _ in buffer.reasons if gap.stop > stop]
        dropped = sum(len(overlap(gap, range(stop, next_line))) for gap in recent)
        self.counts["lines_missed"] += (missed := max(0, next_line - stop - dropped))
        return missed

    def _add_detections(self, buffer: StreamBuffer, header: wire.Header) -> None:
        detections = msgspec.convert(header["detections"], list[Detection])
        if header["open"]:
            self._open = time.monotonic(), detections
            return
        if self._next_detection is not None:
            self.counts["detections_missed"] += max(0, header["number"] - self._next_detection)
        self._next_detection = header["number"] + len(detections)
        self.detection_log.add_detections(buffer, detections)

    def _note_status(self, status: wire.Header) -> None:
        self.status = status
        if not self._statuses or abs(status["time"] - self._statuses[-1]["time"]) > REFRESH_S / 2:
            self._statuses.append(status)
            lines, seconds = (status[key] - self._statuses[0][key] for key in ("lines_in", "time"))
            self.lines_per_s = max(0.0, lines / seconds) if seconds else 0.0
        if (buffer := self.buffer) and buffer.end is None and not status["stream"]:
            buffer.end = buffer.lines.stop  # its `end` was lost, or the runtime began again
