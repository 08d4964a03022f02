"""A stream's scores to detections with a class name, a time and a place."""

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model import Model
from hyperswath_runtime.detection_files import PLACE, Lists, as_lists, columns_of
from hyperswath_runtime.objects import DETECTION, ObjectJoiner
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.ground import ground_positions, map_positions

NAMES = DETECTION.names or ()
FIELDS = (*NAMES, *PLACE, "time", "model")
Published = msgspec.defstruct("Published", FIELDS, gc=False)
NO_FIX = (np.nan,) * len(wire.Fix.__struct_fields__)


class Reporter:
    """For one model on one stream. It gives a list for each of the FIELDS, or else no list."""

    def __init__(self, start: wire.Start, model: Model, thresholds: Array) -> None:
        self.start, self.model, self.joiner = start, model, ObjectJoiner(thresholds)
        self._moments: dict[int, tuple[float, wire.Fix | None]] = {}  # of lines that hold a peak
        self._reported_to = -1

    def add(self, batch: list[Run], scores: Array) -> Lists:
        """The detections that end with this batch."""
        ended, still_open = self.joiner.add(batch[0].line, scores), self.joiner.open
        if not (len(ended) or len(still_open)):
            return {}
        for run in batch:
            self._moments.update(enumerate(zip(run.times, run.fixes, strict=True), run.line))
        described = self._describe(ended)
        self._moments = {line: self._moments[line] for line in still_open["line"].tolist()}
        return described

    def lingering(self, next_line: int) -> Lists:
        """The detections that were open at the last call, and still are."""
        old = self.joiner.open[self.joiner.open["first_line"] < self._reported_to]
        self._reported_to = next_line
        return self._describe(old)

    def close(self) -> Lists:
        return self._describe(self.joiner.close())

    def _describe(self, found: Array) -> Lists:
        if not len(found):
            return {}
        lines, which = np.unique(found["line"], return_inverse=True)
        times, fixes = zip(*map(self._moments.__getitem__, lines.tolist()), strict=True)
        start, places = self.start, np.full((2, len(found)), np.nan)
        if start.map and start.map.crs:
            places = map_positions(start.map, found["line"], found["sample"])
        if start.fov_deg and any(fixes):
            nav = np.array([msgspec.structs.astuple(fix) if fix else NO_FIX for fix in fixes])
            seen = ground_positions(nav[which], found["sample"], start.samples, start.fov_deg)
            places = np.where(np.isnan(seen), places, seen)
        columns = columns_of(found, None) | dict(zip(PLACE, places, strict=True))
        columns |= {"time": np.array(times)[which], "model": np.zeros(len(found), int)}
        return as_lists(columns, {"class": self.model.classes, "model": [self.model.id]})
