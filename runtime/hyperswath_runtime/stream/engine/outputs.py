"""What is published, recorded and counted for one stream."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.model.thresholds import indices_over
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.adaptation.record import StateRecord
from hyperswath_runtime.adaptation.state import FlightState
from hyperswath_runtime.backends.base import BATCH_PIXELS
from hyperswath_runtime.detections.record import Detections
from hyperswath_runtime.stream.engine.health import Health
from hyperswath_runtime.stream.engine.publisher import Publisher
from hyperswath_runtime.stream.engine.setup import ScoringSetup
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock
from hyperswath_runtime.stream.protocol.wire import STREAM_COUNTS
from hyperswath_runtime.stream.recording.write_queue import WriteQueue
from hyperswath_runtime.stream.recording.writer import RecordingWriter

log = logging.getLogger(__name__)

# Estimates of the memory that a detection, and a line's time and fix, hold in the write queue.
DETECTION_BYTES, TIME_AND_FIX_BYTES = 400, 200


@dataclass(frozen=True)
class RuntimeOutputs:
    """The outputs that last for the whole run, and that each stream uses in turn."""

    publisher: Publisher
    write_queue: WriteQueue
    health: Health


class StreamOutputs:
    """Passes what happens to a stream's lines on to the publisher, the recording and the counts."""

    def __init__(
        self, start: wire.Start, shared_outputs: RuntimeOutputs, recording: RecordingWriter | None
    ) -> None:
        self.start, self.shared_outputs, self._recording = start, shared_outputs, recording
        self._counts = Counter(dict.fromkeys(STREAM_COUNTS, 0))
        self._unrecorded: list[LineBlock] = []
        self._record(RecordingWriter.open)

    def announce(self, classes: tuple[str, ...], calibration: Calibration) -> None:
        """Publish the stream's `start` message and its references."""
        header = msgspec.to_builtins(self.start)
        header |= {"classes": classes, "saturation": calibration.saturation}
        for topic in ("events", "lines"):
            self.shared_outputs.publisher.send(topic, header)
        self.references(calibration)

    def references(self, calibration: Calibration) -> None:
        """Publish the dark and white references, if the calibration has any."""
        if (references := calibration.references) is not None:
            self._publish("lines", "references", references)

    def record_setup(self, setup: ScoringSetup, line: int) -> None:
        """Tell the recording which classes and references apply from `line` on."""
        self._record(
            RecordingWriter.record_setup, setup.model.classes, *setup.references(self.start), line
        )

    def state_changed(self, record: StateRecord, state: FlightState | None) -> None:
        """Publish and record a new state or new thresholds."""
        self.publish_state(record, state)
        self.shared_outputs.health.note_warnings(record.warnings)
        line = record.as_line()
        self._record(RecordingWriter.add_state, line, size=len(line))

    def publish_state(self, record: StateRecord, state: FlightState | None) -> None:
        numbers, covariance = state.as_message() if state else (None, None)
        fields = msgspec.structs.asdict(record)
        self._publish("adaptation", "adaptation", covariance, **fields, state=numbers)

    def lines_received(self, block: LineBlock) -> None:
        """Count lines that have just arrived, and hold them to be recorded."""
        self._count(lines_in=len(block.cube))
        if self._recording:
            self._unrecorded.append(block)

    def batch_taken(self, batch: list[LineBlock]) -> None:
        """Record the lines received so far, and publish the batch that is about to be scored."""
        self._record_lines()
        for block in batch:
            self.shared_outputs.publisher.send_lines(self.start, block)

    def gap(self, lines: range, reason: str) -> None:
        """Count, publish and record a gap: a range of lines that will not be scored."""
        if lines:
            self._record_lines()
            self._count(lines_dropped=len(lines))
            self._publish("events", "gap", line=lines.start, lines=len(lines), reason=reason)
            self._record(RecordingWriter.add_gap, lines, reason)

    def batch_scored(self, batch: list[LineBlock], scores: Array, record: StateRecord) -> None:
        """Publish, count and record a batch's scores."""
        first, times = batch[0].line, [moment for block in batch for moment in block.times]
        how = {"model": record.model, "thresholds": record.thresholds, "state_line": record.line}
        for span in spans(len(scores), max(1, BATCH_PIXELS // self.start.samples)):
            self._publish(
                "scores", "scores", scores[span], line=first + span.start, time=times[span], **how
            )
        self._count(lines_scored=len(scores))
        self._record(RecordingWriter.add_scores, first, scores, size=scores.nbytes)

    def count_batch(self, delay_s: float, scores: Array, thresholds: Array) -> int:
        """Count a batch's alarms and invalid pixels, and return the number of invalid pixels."""
        invalid = int(np.count_nonzero(np.isnan(scores)) // scores.shape[2])
        alarms = len(indices_over(scores, thresholds))
        self._count(pixels_invalid=invalid, alarms=alarms)
        self.shared_outputs.health.note_batch(
            delay_s, alarms, scores.size - invalid * scores.shape[2]
        )
        return invalid

    def found(self, found: Detections, still_open: bool = False) -> None:
        """Publish detections, and also count and record them unless they may still grow."""
        if not found:
            return
        rows, number = list(found), self._counts["detections"]
        self._publish("detections", "detections", open=still_open, number=number, detections=rows)
        if not still_open:
            self._count(detections=len(rows))
            self._record(RecordingWriter.add_detections, found, size=DETECTION_BYTES * len(rows))

    def sync(self) -> None:
        if self._recording:
            self.shared_outputs.write_queue.syncer.submit(
                self._recording.folder, self._recording.sync
            )

    def end(self, line: int, reason: str, problem: str | None) -> wire.Header:
        """Queue the closing of the recording, publish the `end` event, and return `done`."""
        if recording := self._recording:
            write_queue = self.shared_outputs.write_queue
            write_queue.submit_last(lambda: recording.end(None if write_queue.problem else line))
            write_queue.submit_last(self.sync)
        ending = {"line": line, "reason": reason, "problem": problem, **self._counts}
        self._publish("events", "end", None, **ending)
        log.info(
            "Stream %s %s: %d lines scored, %d dropped, %d detections.",
            *(self.start.stream, reason),
            *(self._counts[name] for name in ("lines_scored", "lines_dropped", "detections")),
        )
        return {"type": "done", "stream": self.start.stream, **ending}

    def _publish(self, topic: str, kind: str, cube: Array | None = None, **fields: object) -> None:
        header = {"type": kind, "stream": self.start.stream, **fields}
        self.shared_outputs.publisher.send(topic, header, cube)

    def _record_lines(self) -> None:
        """Queue all unrecorded lines as one job, since a job costs more than a short line does."""
        if blocks := self._unrecorded:
            self._unrecorded = []
            size = sum(
                block.cube.nbytes + TIME_AND_FIX_BYTES * len(block.times) for block in blocks
            )
            self._record(RecordingWriter.add_lines, blocks, size=size)

    def _record(self, method: Callable[..., None], *arguments: Any, size: int = 0) -> None:
        if recording := self._recording:
            self.shared_outputs.write_queue.submit(lambda: method(recording, *arguments), size)

    def _count(self, **amounts: int) -> None:
        for name, amount in amounts.items():
            self._counts[name] += amount
            self.shared_outputs.health.counts[name] += amount
