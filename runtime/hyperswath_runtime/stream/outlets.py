"""What is published, recorded and counted for one stream."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_runtime.detection_files import Lists
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.health import STREAM_COUNTS, Health
from hyperswath_runtime.stream.publisher import Publisher
from hyperswath_runtime.stream.recorder import Recorder
from hyperswath_runtime.stream.recording import Recording
from hyperswath_runtime.stream.reporter import Published
from hyperswath_runtime.stream.setup import Setup

log = logging.getLogger(__name__)

DETECTION_BYTES, MOMENT_BYTES = 400, 200  # in memory; a moment is a line's time and fix


@dataclass(frozen=True)
class Outlets:
    """The runtime's, which its streams use in turn."""

    publisher: Publisher
    recorder: Recorder
    health: Health


class Account:
    """It is told what becomes of a stream's lines, and passes that on to each outlet."""

    def __init__(self, start: wire.Start, outlets: Outlets, recording: Recording | None) -> None:
        self.start, self.outlets, self._recording = start, outlets, recording
        self._counts = Counter(dict.fromkeys(STREAM_COUNTS, 0))
        self._unrecorded: list[Run] = []
        self._record(Recording.open)

    def announce(self, classes: tuple[str, ...], calibration: Calibration) -> None:
        header = msgspec.to_builtins(self.start)
        header |= {"classes": classes, "saturation": calibration.saturation}
        for topic in ("events", "lines"):
            self.outlets.publisher.send(topic, header)
        self.references(calibration)

    def references(self, used: Calibration) -> None:
        if used.dark is not None and used.white is not None:
            self._publish("lines", "references", np.stack([used.dark, used.white]))

    def use(self, setup: Setup, line: int) -> None:
        self._record(Recording.use, setup, line)

    def received(self, run: Run) -> None:
        self._count(lines_in=len(run.cube))
        if self._recording:
            self._unrecorded.append(run)

    def taken(self, batch: list[Run]) -> None:
        self._record_lines()
        for run in batch:
            self.outlets.publisher.send_lines(self.start, run)

    def gap(self, lines: range, reason: str) -> None:
        if lines:
            self._record_lines()
            self._count(lines_dropped=len(lines))
            self._publish("events", "gap", line=lines.start, lines=len(lines), reason=reason)
            self._record(Recording.add_gap, lines, reason)

    def scored(self, batch: list[Run], scores: Array, model: str) -> None:
        first, times = batch[0].line, [moment for run in batch for moment in run.times]
        self._publish("scores", "scores", scores, line=first, time=times, model=model)
        self._count(lines_scored=len(scores))
        self._record(Recording.add_scores, first, scores, size=scores.nbytes)

    def measured(self, delay_s: float, scores: Array, thresholds: Array) -> int:
        """Gives the number of invalid pixels."""
        invalid = int(np.count_nonzero(np.isnan(scores[..., 0])))
        alarms = int(np.count_nonzero(scores > thresholds))
        self._count(pixels_invalid=invalid, alarms=alarms)
        self.outlets.health.note_batch(delay_s, alarms, scores.size - invalid * scores.shape[2])
        return invalid

    def found(self, found: Lists, still_open: bool = False) -> None:
        if not found:
            return
        rows, number = list(map(Published, *found.values())), self._counts["detections"]
        self._publish("detections", "detections", open=still_open, number=number, detections=rows)
        if not still_open:
            self._count(detections=len(rows))
            self._record(Recording.add_detections, found, size=DETECTION_BYTES * len(rows))

    def sync(self) -> None:
        if self._recording:
            self.outlets.recorder.syncer.submit(self._recording.folder, self._recording.sync)

    def end(self, line: int, reason: str, problem: str | None) -> wire.Header:
        """Gives the `done` reply."""
        if recording := self._recording:
            recorder = self.outlets.recorder
            recorder.submit_last(lambda: recording.end(None if recorder.problem else line))
            recorder.submit_last(self.sync)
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
        self.outlets.publisher.send(topic, header, cube)

    def _record_lines(self) -> None:
        """All that have come, as one job, since a job costs more than a short line does."""
        if runs := self._unrecorded:
            self._unrecorded = []
            size = sum(run.cube.nbytes + MOMENT_BYTES * len(run.times) for run in runs)
            self._record(Recording.add_lines, runs, size=size)

    def _record(self, method: Callable[..., None], *arguments: Any, size: int = 0) -> None:
        if recording := self._recording:
            self.outlets.recorder.submit(lambda: method(recording, *arguments), size)

    def _count(self, **amounts: int) -> None:
        for name, amount in amounts.items():
            self._counts[name] += amount
            self.outlets.health.counts[name] += amount
