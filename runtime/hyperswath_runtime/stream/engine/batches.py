"""Deciding when a stream's waiting lines are scored, and with which state."""

import time

from hyperswath_runtime.adaptation.live import LiveAdaptation
from hyperswath_runtime.adaptation.scorer import FrozenScorer
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.engine.backlog import Backlog
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock

HOLD_S = 1.0  # the longest that live lines wait for enough others to adapt to


class Batches:
    """Hands out a stream's lines, a few batches at most at a time, with their scorer.

    Lines that have no earlier ones to adapt to are held until their own block is complete. A
    lossless stream waits as long as that takes, so that its scores are those of `detect`.
    """

    def __init__(self, start: wire.Start, lossless: bool, detector: Detector, adapts: bool) -> None:
        self.backlog = Backlog(start.samples, start.line_bytes)
        self._samples, self._lossless = start.samples, lossless
        self.restart(detector, adapts, start.line)

    def restart(self, detector: Detector, adapts: bool, line: int) -> None:
        """Use this detector from `line` on, and forget what was learned from earlier lines."""
        self._frozen = FrozenScorer(detector)
        self._adaptation = LiveAdaptation(detector, self._samples, line) if adapts else None
        self.is_holding = False
        if self._adaptation:
            for block in self.backlog:
                self._adaptation.add(block.line, block.cube)

    def add(self, block: LineBlock) -> None:
        self.backlog.add(block)
        if self._adaptation:
            self._adaptation.add(block.line, block.cube)

    @property
    def holds_sender_back(self) -> bool:
        """True if no more lines should be received until a batch has been taken."""
        return (
            self._lossless and self.backlog.lines >= self.backlog.most_taken and not self.is_holding
        )

    def wait_s(self, now: float) -> float:
        """Return how long the runtime may sleep, if no message comes, before a batch is due."""
        return float("inf") if self.is_holding else self.backlog.due_in(now)

    def shed(self, now: float) -> list[range]:
        """Drop the live lines that cannot be scored in time, and return their ranges."""
        return [] if self._lossless or self.is_holding else self.backlog.shed(now)

    def take(self) -> tuple[list[LineBlock], FrozenScorer] | None:
        """Return the next batch and its scorer, or None if its lines are being held."""
        if not (adaptation := self._adaptation):
            return self.backlog.take(), self._frozen
        oldest, backlog = self.backlog.oldest, self.backlog
        too_long = time.monotonic() - oldest.arrived > HOLD_S or backlog.lines > backlog.max_lines
        if self.is_holding and too_long and not self._lossless:
            self.stop_holding()
        scorer, stop = adaptation.wait_for_scorer(oldest.line) or (None, None)
        if self.is_holding:
            backlog.reset_ages(time.monotonic())
        self.is_holding = scorer is None
        return (backlog.take(stop), scorer) if scorer else None

    def stop_holding(self) -> None:
        """Let held lines be scored with a state from as many lines as have come."""
        if self._adaptation:
            self._adaptation.stop_holding()

    def end(self, stop: int) -> None:
        """Note that no line from `stop` on will come, so that none is held any longer."""
        if self._adaptation:
            self._adaptation.end(stop)
