"""One stream, from its start to its end: every line is scored or named in a gap."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Backlog, Run
from hyperswath_runtime.stream.health import DRIFT_LIMIT, STREAM_COUNTS, Health, drift
from hyperswath_runtime.stream.publisher import Publisher
from hyperswath_runtime.stream.recorder import Recorder
from hyperswath_runtime.stream.recording import Recording
from hyperswath_runtime.stream.reporter import Columns, Published, Reporter
from hyperswath_runtime.stream.setup import Setup

log = logging.getLogger(__name__)

DETECTION_BYTES, MOMENT_BYTES = 400, 200  # in memory; a moment is a line's time and fix


@dataclass(frozen=True)
class Outlets:
    publisher: Publisher
    recorder: Recorder
    health: Health


class Stream:
    def __init__(
        self,
        start: wire.Start,
        setup: Setup,
        detector: Detector,
        outlets: Outlets,
        recording: Recording | None,
    ) -> None:
        self.start, self.outlets, self.recording = start, outlets, recording
        self.backlog = Backlog(start.samples, start.line_bytes)
        self.counts = Counter(dict.fromkeys(STREAM_COUNTS, 0))
        self.next_line = self._scored_to = start.line
        self.latest: Array | None = None  # the lines scored last
        self.drift: float | None = None
        self.wrong_level: str | None = None
        self.setup, self.detector = setup, detector
        self._level_passed = False
        self._unrecorded: list[Run] = []
        self._reporter = Reporter(start, setup.model, setup.thresholds)
        self._record(Recording.open, detector.calibration.saturation)
        self._record(Recording.use, setup, start.line)
        self.announce()

    def announce(self) -> None:
        header = wire.decode_header(wire.encode(self.start))
        header |= {
            "classes": self.setup.model.classes,
            "saturation": self.detector.calibration.saturation,
        }
        for topic in ("events", "lines"):
            self.outlets.publisher.send(topic, header)
        self._publish_references()

    def goes_on_with(self, start: wire.Start) -> bool:
        """Whether `start` only announces this stream again."""
        same = msgspec.structs.replace(start, line=self.start.line) == self.start
        return same and start.line >= self.next_line

    def admit(self, header: wire.Lines, cube: Array) -> Run:
        """Check, number and record the lines that are new. The caller queues them."""
        start = self.start
        got, wanted = (
            (header.shape[1:], header.dtype, header.layout),
            ((start.samples, start.bands), start.dtype, start.layout),
        )
        if got != wanted:
            raise InputError(
                f"The lines are {got} and the stream began as {wanted}; start a new one."
            )
        if header.line + len(cube) <= self.next_line:
            raise InputError(
                f"Line {header.line} is a repeat or out of order; {self.next_line} is next."
            )
        self.skip_to(header.line)
        run = Run(header.line, cube, header.time, header.nav, time.monotonic())
        if run.line < self.next_line:  # a copy, or a few new lines would hold a whole frame
            run = run[self.next_line - run.line :]
            run = msgspec.structs.replace(run, cube=run.cube.copy("K"))
        self.next_line = run.stop
        self._count(lines_in=len(run.cube))
        if self.recording:
            self._unrecorded.append(run)
        return run

    def skip_to(self, line: int) -> None:
        if line > self.next_line + wire.MAX_JUMP:
            raise InputError(
                f"Line {line} is over {wire.MAX_JUMP:,} past {self.next_line}; send `start` again."
            )
        self.gap(range(self.next_line, line), "not received")
        self.next_line = max(self.next_line, line)

    def gap(self, lines: range, reason: str) -> None:
        if lines:
            self._record_lines()
            self._count(lines_dropped=len(lines))
            self._publish("events", "gap", line=lines.start, lines=len(lines), reason=reason)
            self._record(Recording.add_gap, lines, reason)

    def score_batch(self) -> None:
        self._record_lines()
        batch = self.backlog.take()
        first, stop = batch[0].line, batch[-1].stop
        for run in batch:
            self.outlets.publisher.send_lines(self.start, run)
        if not self._level_passed and not self._level_is_right(batch[0].cube):
            self.gap(range(first, stop), "wrong level")
            return
        scores = self.detector.score_parts([run.cube for run in batch])
        times = [moment for run in batch for moment in run.times]
        header = {"type": "scores", "stream": self.start.stream, "line": first, "time": times}
        self.outlets.publisher.send("scores", header | {"model": self.setup.model.id}, scores)
        self._report(self._reporter.add(batch, scores))
        delay_s = time.monotonic() - batch[0].arrived

        self.latest, self._scored_to = batch[-1].cube, stop
        self._record(Recording.add_scores, first, scores, size=scores.nbytes)
        invalid = int(np.count_nonzero(np.isnan(scores[..., 0])))
        alarms = int(np.count_nonzero(scores > self._reporter.joiner.thresholds))
        self._count(lines_scored=stop - first, pixels_invalid=invalid, alarms=alarms)
        self.outlets.health.note_batch(delay_s, alarms, scores.size - invalid * scores.shape[2])
        self._level_passed |= invalid < scores[..., 0].size / 2  # blank lines prove nothing

    def switch(self, setup: Setup, detector: Detector) -> None:
        if setup.model is not self.setup.model:
            self._report(self._reporter.close())
            self._reporter = Reporter(self.start, setup.model, setup.thresholds)
        self._reporter.joiner.thresholds = setup.thresholds
        renewed, self.setup, self.detector = detector is not self.detector, setup, detector
        if renewed:
            self._level_passed = False
            self._publish_references()
        self._record(Recording.use, setup, self._scored_to)

    def tick(self) -> None:
        """The work that is done once a second."""
        self._report(self._reporter.lingering(self._scored_to), still_open=True)
        if self.recording:
            self.outlets.recorder.syncer.submit(self.recording.folder, self.recording.sync)
        if self.latest is not None:
            self.drift = drift(self.detector, self.latest)

    def warnings(self) -> list[str]:
        drifted = "The data is far from the training data, so the false-alarm rate may not hold."
        found = (self.wrong_level, (self.drift or 0) > DRIFT_LIMIT and drifted)
        return [text for text in found if text]

    def finish(self, reason: str, problem: str | None) -> wire.Header:
        """Score what waits, close the files, and give the `done` reply."""
        while self.backlog.lines:
            self.score_batch()
        self._report(self._reporter.close())
        if recording := self.recording:
            recorder = self.outlets.recorder
            recorder.submit_last(
                lambda: recording.end(None if recorder.problem else self.next_line)
            )
            recorder.submit_last(lambda: recorder.syncer.submit(recording.folder, recording.sync))
        problem = problem or (None if self._level_passed else self.wrong_level)
        ending = {"line": self.next_line, "reason": reason, "problem": problem, **self.counts}
        self._publish("events", "end", **ending)
        log.info(
            "Stream %s %s: %d lines scored, %d dropped, %d detections.",
            *(self.start.stream, reason),
            *(self.counts[name] for name in ("lines_scored", "lines_dropped", "detections")),
        )
        return {"type": "done", "stream": self.start.stream, **ending}

    def _level_is_right(self, lines: Array) -> bool:
        """A camera may begin with its shutter closed, so this is asked until it once holds."""
        try:
            self.detector.check_level(lines)
        except InputError as error:
            self.wrong_level = self.wrong_level or f"Lines are not being scored. {error}"
            return False
        self.wrong_level = None
        return True

    def _publish_references(self) -> None:
        used = self.detector.calibration
        if used.dark is not None and used.white is not None:
            header = {"type": "references", "stream": self.start.stream}
            self.outlets.publisher.send("lines", header, np.stack([used.dark, used.white]))

    def _report(self, found: Columns, still_open: bool = False) -> None:
        if not found:
            return
        rows, number = list(map(Published, *found.values())), self.counts["detections"]
        self._publish("detections", "detections", open=still_open, number=number, detections=rows)
        if not still_open:
            self._count(detections=len(rows))
            self._record(Recording.add_detections, found, size=DETECTION_BYTES * len(rows))

    def _publish(self, topic: str, kind: str, **fields: object) -> None:
        self.outlets.publisher.send(topic, {"type": kind, "stream": self.start.stream, **fields})

    def _record_lines(self) -> None:
        """All that have come, as one job, since a job costs more than a short line does."""
        if runs := self._unrecorded:
            self._unrecorded = []
            size = sum(run.cube.nbytes + MOMENT_BYTES * len(run.times) for run in runs)
            self._record(Recording.add_lines, runs, size=size)

    def _record(self, method: Callable[..., None], *arguments: Any, size: int = 0) -> None:
        if recording := self.recording:
            self.outlets.recorder.submit(lambda: method(recording, *arguments), size)

    def _count(self, **amounts: int) -> None:
        for name, amount in amounts.items():
            self.counts[name] += amount
            self.outlets.health.counts[name] += amount
