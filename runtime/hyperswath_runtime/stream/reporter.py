"""A stream's scores to detections with a class name, a time and a place."""

import math

from hyperswath_core.arrays import Array
from hyperswath_core.model import Model
from hyperswath_runtime.objects import DETECTION, ObjectJoiner
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.ground import ground_position, map_positions

NAMES = DETECTION.names or ()
FIELDS = (*NAMES, "longitude", "latitude", "time", "model")


class Reporter:
    """For one model on one stream."""

    def __init__(self, start: wire.Start, model: Model, thresholds: Array) -> None:
        self.start, self.model, self.joiner = start, model, ObjectJoiner(thresholds)
        self._moments: dict[int, tuple[float, wire.Fix | None]] = {}  # of lines that hold a peak
        self._reported_to = -1

    def add(self, batch: list[Run], scores: Array) -> list[wire.Header]:
        """The detections that end with this batch."""
        ended, still_open = self.joiner.add(batch[0].line, scores), self.joiner.open
        if not (len(ended) or len(still_open)):
            return []
        for run in batch:
            moments = zip(run.times, run.nav or [None] * len(run.times), strict=True)
            self._moments.update(enumerate(moments, run.line))
        described = self._describe(ended)
        self._moments = {line: self._moments[line] for line in still_open["line"].tolist()}
        return described

    def lingering(self, next_line: int) -> list[wire.Header]:
        """The detections that were open at the last call, and still are."""
        old = self.joiner.open[self.joiner.open["first_line"] < self._reported_to]
        self._reported_to = next_line
        return self._describe(old)

    def close(self) -> list[wire.Header]:
        return self._describe(self.joiner.close())

    def _describe(self, found: Array) -> list[wire.Header]:
        rows = [dict(zip(NAMES, values, strict=True)) for values in found.tolist()]
        places = [(math.nan, math.nan)] * len(rows)
        if rows and self.start.map and self.start.map.crs:
            places = map_positions(self.start.map, found["line"], found["sample"])
        for row, place in zip(rows, places, strict=True):
            time, fix = self._moments[row["line"]]
            if fix and self.start.fov_deg:
                place = ground_position(fix, row["sample"], self.start.samples, self.start.fov_deg)
            for name, degrees in zip(("longitude", "latitude"), place, strict=True):
                row[name] = None if math.isnan(degrees) else round(degrees, 8)
            row["class"], row["peak"] = self.model.classes[row["class"]], round(row["peak"], 4)
            row["time"], row["model"] = time, self.model.id
        return rows
