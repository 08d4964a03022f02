"""A stream's scores to detections with a class name, a time and a place."""

from typing import Any

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model import Model
from hyperswath_runtime.objects import DETECTION, ObjectJoiner
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.ground import ground_positions, map_positions

NAMES = DETECTION.names or ()
FIELDS = (*NAMES, "longitude", "latitude", "time", "model")
Published = msgspec.defstruct("Published", FIELDS, gc=False)
Columns = dict[str, list[Any]]  # a list for each of the FIELDS; empty if there is no detection
NO_FIX = (np.nan,) * len(wire.Fix.__struct_fields__)


class Reporter:
    """For one model on one stream."""

    def __init__(self, start: wire.Start, model: Model, thresholds: Array) -> None:
        self.start, self.model, self.joiner = start, model, ObjectJoiner(thresholds)
        self._moments: dict[int, tuple[float, wire.Fix | None]] = {}  # of lines that hold a peak
        self._reported_to = -1

    def add(self, batch: list[Run], scores: Array) -> Columns:
        """The detections that end with this batch."""
        ended, still_open = self.joiner.add(batch[0].line, scores), self.joiner.open
        if not (len(ended) or len(still_open)):
            return {}
        for run in batch:
            self._moments.update(enumerate(zip(run.times, run.fixes, strict=True), run.line))
        described = self._describe(ended)
        self._moments = {line: self._moments[line] for line in still_open["line"].tolist()}
        return described

    def lingering(self, next_line: int) -> Columns:
        """The detections that were open at the last call, and still are."""
        old = self.joiner.open[self.joiner.open["first_line"] < self._reported_to]
        self._reported_to = next_line
        return self._describe(old)

    def close(self) -> Columns:
        return self._describe(self.joiner.close())

    def _describe(self, found: Array) -> Columns:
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
        known = places.round(8).astype(object)
        known[np.isnan(places)] = None
        longitudes, latitudes = known.tolist()
        return {name: found[name].tolist() for name in NAMES} | {
            "class": np.array(self.model.classes, object)[found["class"]].tolist(),
            "peak": found["peak"].astype(float).round(4).tolist(),
            "longitude": longitudes,
            "latitude": latitudes,
            "time": np.array(times)[which].tolist(),
            "model": [self.model.id] * len(found),
        }
