"""Turning a stream's scores into detections that have a time and a place."""

from dataclasses import replace

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model
from hyperswath_runtime.detections.joiner import DetectionJoiner
from hyperswath_runtime.detections.record import Detections
from hyperswath_runtime.stream.engine.places import NO_FIX, stream_positions
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock


class DetectionReporter:
    """Finds and locates the detections of one model in one stream."""

    def __init__(self, start: wire.Start, model: Model) -> None:
        self.start, self.model = start, model
        self.joiner = DetectionJoiner(model.classes)
        # The time and fix of each line that may hold a detection's peak.
        self._times_and_fixes: dict[int, tuple[float, wire.Fix | None]] = {}
        self._reported_to = -1

    def add(self, batch: list[LineBlock], scores: Array, thresholds: Array) -> Detections:
        """Add a batch's scores, and return the detections that ended."""
        ended, still_open = self.joiner.add(batch[0].line, scores, thresholds), self.joiner.open
        if not (ended or still_open):
            return ended
        for block in batch:
            self._times_and_fixes.update(
                enumerate(zip(block.times, block.fixes, strict=True), block.line)
            )
        ended = self._with_time_and_place(ended)
        self._times_and_fixes = {
            line: self._times_and_fixes[line] for line in still_open.rows["line"].tolist()
        }
        return ended

    def lingering(self, next_line: int) -> Detections:
        """Return the detections that were open (still growing) at the last call, and still are."""
        old = self.joiner.open[self.joiner.open.rows["first_line"] < self._reported_to]
        self._reported_to = next_line
        return self._with_time_and_place(old)

    def close(self) -> Detections:
        """End the open detections and return them."""
        return self._with_time_and_place(self.joiner.close())

    def _with_time_and_place(self, found: Detections) -> Detections:
        if not found:
            return found
        line, sample = found.rows["line"], found.rows["sample"]
        lines, which = np.unique(line, return_inverse=True)
        times, fixes = zip(*map(self._times_and_fixes.__getitem__, lines.tolist()), strict=True)
        numbers = np.array([msgspec.structs.astuple(fix) if fix else NO_FIX for fix in fixes])
        found = found.placed(*stream_positions(self.start, line, sample, numbers[which]))
        return replace(
            found.with_values(time=np.array(times)[which]), model=self.model.id
        ).rounded()
