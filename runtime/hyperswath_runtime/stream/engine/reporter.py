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
    """For one model on one stream."""

    def __init__(self, start: wire.Start, model: Model, thresholds: Array) -> None:
        self.start, self.model = start, model
        self.joiner = DetectionJoiner(model.classes, thresholds)
        # The time and fix of each line that may hold a detection's peak.
        self._lines: dict[int, tuple[float, wire.Fix | None]] = {}
        self._reported_to = -1

    def add(self, batch: list[LineBlock], scores: Array) -> Detections:
        """The detections that end with this batch."""
        ended, still_open = self.joiner.add(batch[0].line, scores), self.joiner.open
        if not (ended or still_open):
            return ended
        for block in batch:
            self._lines.update(enumerate(zip(block.times, block.fixes, strict=True), block.line))
        ended = self._located(ended)
        self._lines = {line: self._lines[line] for line in still_open.rows["line"].tolist()}
        return ended

    def lingering(self, next_line: int) -> Detections:
        """The detections that were open at the last call, and still are."""
        old = self.joiner.open[self.joiner.open.rows["first_line"] < self._reported_to]
        self._reported_to = next_line
        return self._located(old)

    def close(self) -> Detections:
        return self._located(self.joiner.close())

    def _located(self, found: Detections) -> Detections:
        if not found:
            return found
        line, sample = found.rows["line"], found.rows["sample"]
        lines, which = np.unique(line, return_inverse=True)
        times, fixes = zip(*map(self._lines.__getitem__, lines.tolist()), strict=True)
        numbers = np.array([msgspec.structs.astuple(fix) if fix else NO_FIX for fix in fixes])
        found = found.placed(*stream_positions(self.start, line, sample, numbers[which]))
        return replace(
            found.with_values(time=np.array(times)[which]), model=self.model.id
        ).rounded()
