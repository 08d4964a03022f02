"""Subscribing to the runtime, and storing the lines, scores and detections that it publishes."""

import logging
import time
from collections import Counter, deque
from threading import Event
from typing import Literal

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_runtime.adaptation.record import StateRecord
from hyperswath_runtime.adaptation.state import FlightState
from hyperswath_runtime.detections.record import Detection
from hyperswath_runtime.stream.client.subscriber import Message, Subscriber
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.detection_log import DetectionLog
from hyperswath_service.buffer.states import Period
from hyperswath_service.buffer.stream_buffer import StreamBuffer, overlap
from hyperswath_service.refusal import Refusal

log = logging.getLogger(__name__)

State = Literal["no stream", "no runtime", "waiting", "live", "stalled", "ended"]
SILENT_S = 3.0  # after this long with no message at all, the runtime counts as down
STALLED_S = 2.0  # after this long with no lines, the stream counts as stalled
REFRESH_S = 1.0  # the least time between refreshes; each makes the runtime resend its references
RATE_STATUSES = 4  # the line rate is measured over this many status messages


class StreamFollower:
    """Keeps the stream buffer, the detection log and the runtime's status up to date.

    After missing a message it asks for a refresh, which makes the runtime publish its status, the
    stream's `start`, the dark and white references and the latest state again.
    """

    def __init__(
        self, subscriber: Subscriber | None, memory: Array, detection_log: DetectionLog
    ) -> None:
        self.subscriber, self.memory, self.detection_log = subscriber, memory, detection_log
        self.buffer: StreamBuffer | None = None
        self.status: wire.Header | None = None  # the runtime's latest status message
        self.lines_per_s = 0.0
        self.counts = Counter(lines_buffered=0, lines_missed=0, detections_missed=0)
        self._statuses: deque[wire.Header] = deque(maxlen=RATE_STATUSES)
        self._open_detections: tuple[float, list[Detection]] = (0.0, [])
        self._last_message_at = self._last_lines_at = self._last_refresh_at = -SILENT_S
        self._next_detection: int | None = None
        # The first line after the latest lost messages, until references are next received.
        self._line_after_loss: int | None = None
        self._needs_refresh = self._last_was_start = False

    @property
    def runtime_is_up(self) -> bool:
        return self.status is not None and time.monotonic() - self._last_message_at < SILENT_S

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
        return "live" if time.monotonic() - self._last_lines_at < STALLED_S else "stalled"

    @property
    def open_detections(self) -> list[Detection]:
        """The detections that the runtime is still adding pixels to. Old reports are left out."""
        heard, detections = self._open_detections
        return detections if time.monotonic() - heard < STALLED_S and self.state == "live" else []

    def buffer_of(self, stream: str) -> StreamBuffer:
        """Return the current buffer. If `stream` is not empty, the buffer must hold that stream."""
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
                if self._needs_refresh and time.monotonic() - self._last_refresh_at > REFRESH_S:
                    self._needs_refresh, self._last_refresh_at = False, time.monotonic()
                    self.subscriber.refresh()

    def take(self, message: Message) -> None:
        """Handle one message from the runtime."""
        header, buffer, kind = message.header, self.buffer, message.header["type"]
        self._last_message_at = time.monotonic()
        follows_start, self._last_was_start = self._last_was_start, kind == "start"
        if kind == "status":
            self._note_status(header)
        elif kind == "changed":
            self._needs_refresh = True
            self.status = self.status and self.status | header | {"type": "status"}
        elif kind == "start":
            self._begin(header)
        elif not buffer or header.get("stream") != buffer.start.stream:
            self._needs_refresh = True
        elif kind == "lines" and message.data is not None:
            self._add_lines(buffer, header["line"], message.data)
        elif kind == "scores" and message.data is not None and buffer.end is None:
            buffer.add_scores(header["line"], message.data, header["model"])
            self._expect_state(buffer, header.get("state_line"))
        elif kind == "adaptation":
            self._add_state(buffer, header, message.data)
        elif kind == "references" and message.data is not None:
            # References that directly follow a `start` are being sent again. If they are new to us,
            # their first message was lost, so they apply from the first line after that loss.
            line_after_loss, self._line_after_loss = (
                self._line_after_loss if follows_start else None,
                None,
            )
            buffer.set_references(
                message.data, buffer.lines.stop if line_after_loss is None else line_after_loss
            )
        elif kind == "detections":
            self._add_detections(buffer, header)
        elif kind == "gap":
            lines = range(header["line"], header["line"] + header["lines"])
            buffer.reasons.append((lines, header["reason"]))
            # A gap shows that the camera is still sending, for example while a reference is taken.
            self._last_lines_at = self._last_message_at
        elif kind == "end":
            self._count_missed(buffer, header["line"])
            buffer.end = header["line"]

    def _begin(self, header: wire.Header) -> None:
        """Start a new buffer, unless this `start` only repeats that of the running stream."""
        start, old = msgspec.convert(header, wire.Start), self.buffer
        if old and old.end is None and old.start == start:
            return
        if old:
            old.invalidate()
        number = old.number + 1 if old else 1
        self.buffer = StreamBuffer(start, len(header["classes"]), self.memory, number)
        self._last_lines_at, self._next_detection, self._line_after_loss = (
            time.monotonic(),
            None,
            None,
        )
        log.info("Stream %s: the buffer takes %d lines.", start.stream, self.buffer.capacity)

    def _add_lines(self, buffer: StreamBuffer, first: int, cube: Array) -> None:
        # Earlier lines, or lines after the end, mean that a stream with the same name has begun.
        if first < buffer.lines.stop or buffer.end is not None:
            buffer.end, self._needs_refresh = buffer.end or buffer.lines.stop, True
            return
        if self._count_missed(buffer, first):
            self._needs_refresh, self._line_after_loss = True, first
        buffer.add_lines(first, cube)
        self.counts["lines_buffered"] += len(cube)
        self._last_lines_at = time.monotonic()

    def _count_missed(self, buffer: StreamBuffer, next_line: int) -> int:
        """Count and return how many lines the service missed just before `next_line`.

        Lines that the runtime reported as a gap do not count as missed.
        """
        stop = buffer.lines.stop
        if not buffer.raw or next_line <= stop:
            return 0
        recent = [gap for gap, _ in buffer.reasons if gap.stop > stop]
        dropped = sum(len(overlap(gap, range(stop, next_line))) for gap in recent)
        self.counts["lines_missed"] += (missed := max(0, next_line - stop - dropped))
        return missed

    def _add_state(self, buffer: StreamBuffer, header: wire.Header, data: Array | None) -> None:
        record = msgspec.convert(header, StateRecord)
        state = None if data is None else FlightState.from_message(header["state"], data)
        buffer.add_period(Period(record.line, record, state))

    def _expect_state(self, buffer: StreamBuffer, line: int | None) -> None:
        """Ask for the state that starts at `line`, if its message was lost."""
        periods = buffer.states.periods
        if line is not None and not (periods and periods[-1].line >= line and periods[-1].record):
            buffer.add_period(Period(line))
            self._needs_refresh = True

    def _add_detections(self, buffer: StreamBuffer, header: wire.Header) -> None:
        detections = msgspec.convert(header["detections"], list[Detection])
        if header["open"]:
            self._open_detections = time.monotonic(), detections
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
            buffer.end = buffer.lines.stop  # the `end` message was lost, or the runtime restarted
