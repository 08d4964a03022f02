"""One stream, from its start to its end.

Every line is either scored or reported in a gap, which is a range of lines that were not scored.
The lines' level is their overall brightness; they are not scored if it shows that they are in other
units than the training data.
"""

import time

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.engine.backlog import Backlog
from hyperswath_runtime.stream.engine.health import DRIFT_LIMIT, drift
from hyperswath_runtime.stream.engine.outputs import StreamOutputs
from hyperswath_runtime.stream.engine.reporter import DetectionReporter
from hyperswath_runtime.stream.engine.setup import ScoringSetup
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock


class Stream:
    """Checks a stream's lines, scores them in batches, and hands the results to its outputs."""

    def __init__(self, outputs: StreamOutputs, setup: ScoringSetup, detector: Detector) -> None:
        self.start = start = outputs.start
        self.outputs, self.setup, self.detector = outputs, setup, detector
        self.backlog = Backlog(start.samples, start.line_bytes)
        self.next_line = self._scored_to = start.line
        self.latest: Array | None = None  # the lines scored last
        self.drift: float | None = None
        self._level_warning: str | None = None
        self._level_passed = False
        self._reporter = DetectionReporter(start, setup.model, setup.thresholds)
        outputs.record_setup(setup, start.line)
        self.announce()

    def announce(self) -> None:
        self.outputs.announce(self.setup.model.classes, self.detector.calibration)

    def goes_on_with(self, start: wire.Start) -> bool:
        """Return True if `start` only announces this stream again, and does not begin a new one."""
        same = msgspec.structs.replace(start, line=self.start.line) == self.start
        return same and start.line >= self.next_line

    def admit(self, header: wire.Lines, cube: Array) -> LineBlock:
        """Check a `lines` message, pass its new lines to the outputs, and return them.

        The caller adds them to the backlog.
        """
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
        block = LineBlock(header.line, cube, header.time, header.nav, time.monotonic())
        # Copy the new lines, or a few of them would keep the whole frame in memory.
        if block.line < self.next_line:
            block = block[self.next_line - block.line :]
            block = msgspec.structs.replace(block, cube=block.cube.copy("K"))
        self.next_line = block.stop
        self.outputs.lines_received(block)
        return block

    def skip_to(self, line: int) -> None:
        """Advance to `line`, and report the lines that were skipped as a gap."""
        if line > self.next_line + wire.MAX_JUMP:
            raise InputError(
                f"Line {line} is over {wire.MAX_JUMP:,} past {self.next_line}; send `start` again."
            )
        self.outputs.gap(range(self.next_line, line), "not received")
        self.next_line = max(self.next_line, line)

    def score_batch(self) -> None:
        batch, outputs = self.backlog.take(), self.outputs
        outputs.batch_taken(batch)
        if not self._level_passed and not self._level_is_right(batch[0].cube):
            outputs.gap(range(batch[0].line, batch[-1].stop), "wrong level")
            return
        scores = self.detector.score_parts([block.cube for block in batch])
        outputs.batch_scored(batch, scores, self.setup.model.id)
        outputs.found(self._reporter.add(batch, scores))
        delay_s = time.monotonic() - batch[0].arrived
        invalid = outputs.count_batch(delay_s, scores, self._reporter.joiner.thresholds)
        self.latest, self._scored_to = batch[-1].cube, batch[-1].stop
        # Blank lines say nothing about the level, so it is settled only by a mostly valid batch.
        self._level_passed |= invalid < scores[..., 0].size / 2

    def switch(self, setup: ScoringSetup, detector: Detector) -> None:
        """Continue with a new setup. A new model ends the detections that are open."""
        if setup.model is not self.setup.model:
            self.outputs.found(self._reporter.close())
            self._reporter = DetectionReporter(self.start, setup.model, setup.thresholds)
        self._reporter.joiner.thresholds = setup.thresholds
        new_detector, self.setup, self.detector = detector is not self.detector, setup, detector
        if new_detector:
            self._level_passed = False
            self.outputs.references(detector.calibration)
        self.outputs.record_setup(setup, self._scored_to)

    def tick(self) -> None:
        """Publish long-lasting detections, sync the recording and measure drift, once a second."""
        self.outputs.found(self._reporter.lingering(self._scored_to), still_open=True)
        self.outputs.sync()
        if self.latest is not None:
            self.drift = drift(self.detector, self.latest)

    def warnings(self) -> list[str]:
        drifted = "The data is far from the training data, so the false-alarm rate may not hold."
        found = (self._level_warning, (self.drift or 0) > DRIFT_LIMIT and drifted)
        return [text for text in found if text]

    def finish(self, reason: str, problem: str | None) -> wire.Header:
        """Score the waiting lines, close the files, and return the `done` reply."""
        while self.backlog.lines:
            self.score_batch()
        self.outputs.found(self._reporter.close())
        problem = problem or (None if self._level_passed else self._level_warning)
        return self.outputs.end(self.next_line, reason, problem)

    def _level_is_right(self, lines: Array) -> bool:
        """Return whether the lines' level is acceptable, and keep the warning if it is not.

        A camera may begin with its shutter closed, so each batch is checked until one passes.
        """
        try:
            self.detector.check_level(lines)
        except InputError as error:
            self._level_warning = self._level_warning or f"Lines are not being scored. {error}"
            return False
        self._level_warning = None
        return True
