"""What is published, recorded and counted for one stream."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.calibration import Calibration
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

DETECTION_BYTES, TIME_AND_FIX_BYTES = 400, 200  # in memory; a moment is a line's time and fix


@dataclass(frozen=True)
class RuntimeOutputs:
    """The runtime's, which its streams use in turn."""

    publisher: Publisher
    write_queue: WriteQueue
    health: Health


class StreamOutputs:
    """It is told what becomes of a stream's lines, and passes that on to each outlet."""

    def __init__(
        self, start: wire.Start, shared_outputs: RuntimeOutputs, recording: RecordingWriter | None
    ) -> None:
        self.start, self.shared_outputs, self._recording = start, shared_outputs, recording
        self._counts = Counter(dict.fromkeys(STREAM_COUNTS, 0))
        self._unrecorded: list[LineBlock] = []
        self._record(RecordingWriter.open)

    def announce(self, classes: tuple[str, ...], calibration: Calibration) -> None:
        header = msgspec.to_builtins(self.start)
        header |= {"classes": classes, "saturation": calibration.saturation}
        for topic in ("events", "lines"):
            self.shared_outputs.publisher.send(topic, header)
        self.references(calibration)

    def references(self, used: Calibration) -> None:
        if used.dark is not None and used.white is not None:
            self._publish("lines", "references", np.stack([used.dark, used.white]))

    def use(self, setup: ScoringSetup, line: int) -> None:
        self._record(RecordingWriter.use, setup.model.classes, *setup.references(self.start), line)

    def received(self, block: LineBlock) -> None:
        self._count(lines_in=len(block.cube))
        if self._recording:
            self._unrecorded.append(block)

    def taken(self, batch: list[LineBlock]) -> None:
        self._record_lines()
        for block in batch:
            self.shared_outputs.publisher.send_lines(self.start, block)

    def gap(self, lines: range, reason: str) -> None:
        if lines:
            self._record_lines()
            self._count(lines_dropped=len(lines))
            self._publish("events", "gap", line=lines.start, lines=len(lines), reason=reason)
            self._record(RecordingWriter.add_gap, lines, reason)

    def scored(self, batch: list[LineBlock], scores: Array, model: str) -> None:
        first, times = batch[0].line, [moment for block in batch for moment in block.times]
        self._publish("scores", "scores", scores, line=first, time=times, model=model)
        self._count(lines_scored=len(scores))
        self._record(RecordingWriter.add_scores, first, scores, size=scores.nbytes)

    def measured(self, delay_s: float, scores: Array, thresholds: Array) -> int:
        """Gives the number of invalid pixels."""
        invalid = int(np.count_nonzero(np.isnan(scores[..., 0])))
        alarms = int(np.count_nonzero(scores > thresholds))
        self._count(pixels_invalid=invalid, alarms=alarms)
        self.shared_outputs.health.note_batch(
            delay_s, alarms, scores.size - invalid * scores.shape[2]
        )
        return invalid

    def found(self, found: Detections, still_open: bool = False) -> None:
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
        """Gives the `done` reply."""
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
        """All that have come, as one job, since a job costs more than a short line does."""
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
