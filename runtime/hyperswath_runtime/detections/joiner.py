"""Joining the pixels over the threshold into detections, as lines arrive.

The unit of work is a run of such pixels along a line, so a scene full of them costs little more
than an empty one. A run's place is an index into (lines, classes, samples + GAP).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hyperswath_core.arrays import Array
from hyperswath_runtime.detections.record import OPTIONAL_NUMBERS, PACKED, PIXEL_FIELDS, Detections

GAP = 1  # blank places before each line of each class, which no run touches across
# How each field of a detection follows from those of its parts.
_MERGES = {
    "peak": np.maximum,
    "first_line": np.minimum,
    "last_line": np.maximum,
    "first_sample": np.minimum,
    "last_sample": np.maximum,
}
_NO_RUNS = np.empty((3, 0), np.intp)


@dataclass
class DetectionJoiner:
    """Pixels of one class that touch, corners included, are one detection."""

    classes: Sequence[str]
    thresholds: Array  # one per class

    def __post_init__(self) -> None:
        self._none = Detections(np.empty(0, PACKED), self.classes)
        self.open = self._none  # those that touch the last line, and so may still grow
        self._next_line = 0
        # The last line's runs: their starts and stops, as line -1, and which open one each is in.
        self._frontier = _NO_RUNS

    def add(self, first_line: int, scores: Array) -> Detections:
        """Take (lines, samples, classes), and give the detections that have ended."""
        ended = self._none if first_line == self._next_line else self.close()
        self._next_line = first_line + len(scores)
        starts, stops = _runs(scores, self.thresholds)
        if not len(starts):
            return self.close() if self.open else ended
        runs, line_size = _describe(first_line, scores, starts, stops), _line_size(scores)
        parts = {name: np.concatenate([self.open.rows[name], runs[name]]) for name in runs}
        ours = np.stack([starts, stops, np.arange(len(self.open), len(parts["size"]))])
        group = _groups(np.hstack([self._frontier, ours]), line_size, len(parts["size"]))

        merged = Detections(_merge(parts, group, scores.shape[1]), self.classes)
        is_open = merged.rows["last_line"] == self._next_line - 1
        self.open = merged[is_open]
        self._frontier = ours[:, np.searchsorted(starts, (len(scores) - 1) * line_size) :].copy()
        self._frontier[:2] -= len(scores) * line_size
        self._frontier[2] = (np.cumsum(is_open) - 1)[group[self._frontier[2]]]
        return Detections.joined([ended, merged[~is_open]]) if ended else merged[~is_open]

    def close(self) -> Detections:
        """End the detections that touch the last line."""
        ended, self.open, self._frontier = self.open, self._none, _NO_RUNS
        return ended


def find_detections(scores: Array, classes: Sequence[str], thresholds: Array) -> Detections:
    """All those in (lines, samples, classes), the strongest first."""
    joiner = DetectionJoiner(classes, thresholds)
    return Detections.joined([joiner.add(0, scores), joiner.close()]).strongest_first()


def _line_size(scores: Array) -> int:
    return int((scores.shape[1] + GAP) * scores.shape[2])


def _runs(scores: Array, thresholds: Array) -> tuple[Array, Array]:
    """Where each run starts, and the place after its end."""
    lines, samples, classes = scores.shape
    over = np.zeros(lines * _line_size(scores) + 1, bool)
    rows = over[:-1].reshape(lines, classes, samples + GAP)
    for k, threshold in enumerate(thresholds):  # NumPy is slow along a short last axis
        np.greater(scores[..., k], threshold, out=rows[:, k, GAP:])
    edges = np.flatnonzero(over[1:] != over[:-1]) + 1
    return edges[::2], edges[1::2]


def _describe(first_line: int, scores: Array, starts: Array, stops: Array) -> dict[str, Array]:
    """Each run's fields as a detection."""
    _, samples, classes = scores.shape
    line, label, sample = np.unravel_index(starts - GAP, (len(scores), classes, samples + GAP))
    sizes = stops - starts
    firsts, along = _ranges(sizes)
    at = np.repeat((line * samples + sample) * classes + label, sizes) + along * classes
    values = scores.reshape(-1)[at]
    peaks = np.maximum.reduceat(values, firsts)
    to_peak = np.minimum.reduceat(np.where(values == peaks.repeat(sizes), along, samples), firsts)
    line = line + first_line
    fields = label, line, sample + to_peak, sizes, peaks, line, line, sample, sample + sizes - 1
    return dict(zip(PIXEL_FIELDS, fields, strict=True))


def _ranges(sizes: Array) -> tuple[Array, Array]:
    """Where each of `range(size)` starts when they are joined, and the joined ranges."""
    firsts = np.cumsum(sizes) - sizes
    return firsts, np.arange(sizes.sum()) - firsts.repeat(sizes)


def _groups(runs: Array, line_size: int, parts: int) -> Array:
    """A number for each part, shared by those that touch. Runs are ordered (start, stop, part)."""
    starts, stops, part = runs
    first = np.searchsorted(stops, starts - line_size)
    above = np.searchsorted(starts, stops - line_size, "right") - first
    if not above.any():
        return np.arange(parts)
    links = part.repeat(above), part[first.repeat(above) + _ranges(above)[1]]
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(parts, parts))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def _merge(parts: dict[str, Array], group: Array, samples: int) -> Array:
    """One detection per group. Of equal peaks the first in the scene wins, wherever batches end."""
    merged, member = np.empty(group.max() + 1, PACKED), np.empty(group.max() + 1, np.intp)
    member[group] = np.arange(len(group))
    merged["class"], merged["size"] = parts["class"][member], np.bincount(group, parts["size"])
    for name, combine in _MERGES.items():
        combine.at(values := parts[name][member], group, parts[name])
        merged[name] = values
    for name in OPTIONAL_NUMBERS:
        merged[name] = np.nan
    highest = parts["peak"] == merged["peak"][group]
    place = np.full(len(merged), np.iinfo(np.int64).max)
    np.minimum.at(place, group[highest], (parts["line"] * samples + parts["sample"])[highest])
    merged["line"], merged["sample"] = np.divmod(place, samples)
    return merged
