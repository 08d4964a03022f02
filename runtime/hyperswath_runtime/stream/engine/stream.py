"""One stream, from its start to its end.

Every line is either scored or reported in a gap, which is a range of lines that were not scored.
The lines' level is their overall brightness; they are not scored if it shows that they are in other
units than the training data.
"""

import time

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_runtime.adaptation.drift import drift_of_lines
from hyperswath_runtime.adaptation.record import StateRecord, drift_warnings
from hyperswath_runtime.adaptation.scorer import FrozenScorer
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.engine.batches import Batches
from hyperswath_runtime.stream.engine.outputs import StreamOutputs
from hyperswath_runtime.stream.engine.reporter import DetectionReporter
from hyperswath_runtime.stream.engine.setup import ScoringSetup
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock


class Stream:
    """Checks a stream's lines, scores them in batches, and hands the results to its outputs."""

    def __init__(
        self, outputs: StreamOutputs, setup: ScoringSetup, detector: Detector, lossless: bool
    ) -> None:
        self.start = start = outputs.start
        self.outputs, self.setup, self.detector = outputs, setup, detector
        self.batches = Batches(start, lossless, detector, setup.adapts)
        self.scorer = FrozenScorer(detector)  # of the latest lines
        self.next_line = self._scored_to = start.line
        self.latest: Array | None = None  # the lines scored last
        self.drift: float | None = None
        self._level_warning: str | None = None
        self._level_passed = False
        self._reporter = DetectionReporter(start, setup.model)
        outputs.record_setup(setup, start.line)
        # How the latest lines were scored. It is None until a line has been scored with the setup.
        self.record: StateRecord | None = None
        self.announce()

    @property
    def thresholds(self) -> Array:
        return self.scorer.thresholds("pixel", self.setup.false_alarm_rate)

    def announce(self) -> None:
        self.outputs.announce(self.setup.model.classes, self.detector.calibration)
        if self.record:
            self.outputs.publish_state(self.record, self.scorer.state)

    def goes_on_with(self, start: wire.Start) -> bool:
        """Return True if `start` only announces this stream again, and does not begin a new one."""
        same = msgspec.structs.replace(start, line=self.start.line) == self.start
        return same and start.line >= self.next_line

    def admit(self, header: wire.Lines, cube: Array) -> LineBlock:
        """Check a `lines` message, pass its new lines to the outputs, and return them.

        The caller adds them to `batches`.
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
        """Score the next batch, unless its lines are being held."""
        if not (taken := self.batches.take()):
            return
        (batch, scorer), outputs = taken, self.outputs
        if scorer is not self.scorer or not self.record:
            self._use(scorer, batch[0].line)
        assert self.record
        outputs.batch_taken(batch)
        if not self._level_passed and not self._level_is_right(batch[0].cube):
            outputs.gap(range(batch[0].line, batch[-1].stop), "wrong level")
            return
        scores = scorer.pixels([block.cube for block in batch])
        thresholds = np.array(self.record.thresholds, np.float32)
        outputs.batch_scored(batch, scores, self.record)
        outputs.found(self._reporter.add(batch, scores, thresholds))
        delay_s = time.monotonic() - batch[0].arrived
        invalid = outputs.count_batch(delay_s, scores, thresholds)
        self.latest, self._scored_to = batch[-1].cube, batch[-1].stop
        # Blank lines say nothing about the level, so it is settled only by a mostly valid batch.
        self._level_passed |= invalid < scores[..., 0].size / 2

    def switch(self, setup: ScoringSetup, detector: Detector) -> None:
        """Continue with a new setup. A new model ends the detections that are open."""
        if (new_detector := detector is not self.detector) and self.batches.is_holding:
            self.batches.stop_holding()  # held lines were sent for the old model and references
            self._score_waiting()
        if setup.model is not self.setup.model:
            self.outputs.found(self._reporter.close())
            self._reporter = DetectionReporter(self.start, setup.model)
        self.setup, self.detector, self.record = setup, detector, None
        if new_detector:
            waiting = self.batches.backlog
            line = waiting.oldest.line if waiting.lines else self.next_line
            self.batches.restart(detector, setup.adapts, line)
            self.scorer, self.drift, self._level_passed = FrozenScorer(detector), None, False
            self.outputs.references(detector.calibration)
        self.outputs.record_setup(setup, self._scored_to)

    def tick(self) -> None:
        """Publish long-lasting detections, sync the recording and measure drift, once a second."""
        self.outputs.found(self._reporter.lingering(self._scored_to), still_open=True)
        self.outputs.sync()
        self._measure_drift()

    def warnings(self) -> list[str]:
        found = (self._level_warning, *self.scorer.warnings, *drift_warnings(self.drift))
        return [text for text in found if text]

    def finish(self, reason: str, problem: str | None) -> wire.Header:
        """Score the waiting lines, close the files, and return the `done` reply."""
        self.batches.end(self.next_line)
        self._score_waiting()
        self._measure_drift()
        self.outputs.found(self._reporter.close())
        problem = problem or (None if self._level_passed else self._level_warning)
        return self.outputs.end(self.next_line, reason, problem)

    def _score_waiting(self) -> None:
        while self.batches.backlog.lines:
            self.score_batch()

    def _use(self, scorer: FrozenScorer, line: int) -> None:
        """Record and publish how the lines from `line` on are scored."""
        self.scorer = scorer
        self.record = scorer.record(line, "pixel", self.setup.false_alarm_rate)
        self.outputs.state_changed(self.record, scorer.state)

    def _measure_drift(self) -> None:
        if self.latest is not None and self.record:
            state = self.scorer.state
            self.drift = drift_of_lines(self.detector, self.latest, state.gains if state else None)
        self.outputs.shared_outputs.health.note_warnings(self.warnings())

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
