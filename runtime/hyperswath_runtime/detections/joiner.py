"""Joining the pixels over the threshold into detections, as lines arrive.

The unit of work is a run: consecutive pixels of one line that are over one class's threshold. A
scene full of such pixels therefore costs little more than an empty one. A run's start and stop are
flat indices into an array of shape (lines, classes, samples + PADDING).

A part is a piece of a detection: either a new run, or a detection still open from earlier lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hyperswath_core.arrays import Array
from hyperswath_runtime.detections.record import OPTIONAL_NUMBERS, PACKED, PIXEL_FIELDS, Detections

# Blank entries before each line of each class, so that runs never touch across the ends of lines.
PADDING = 1
# How each field of a detection is computed from the same field of its parts.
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
    """Joins pixels of one class that touch, corners included, into one detection."""

    classes: Sequence[str]

    def __post_init__(self) -> None:
        self._empty = Detections(np.empty(0, PACKED), self.classes)
        # The open detections are those that touch the last line, and so may still grow.
        self.open = self._empty
        self._next_line = 0
        # The runs of the last line, as three rows: their starts and their stops, indexed as if that
        # line were line -1, and the index in `open` of the detection that each belongs to.
        self._last_runs = _NO_RUNS

    def add(self, first_line: int, scores: Array, thresholds: Array) -> Detections:
        """Add scores of shape (lines, samples, classes), and return the detections that ended.

        `thresholds` is (classes,), or (lines, 1, classes). If these lines do not directly follow
        the previous ones, all open detections end first.
        """
        ended = self._empty if first_line == self._next_line else self.close()
        self._next_line = first_line + len(scores)
        starts, stops = _find_runs(scores, thresholds)
        if not len(starts):
            return self.close() if self.open else ended
        runs, line_size = _run_fields(first_line, scores, starts, stops), _line_size(scores)
        parts = {name: np.concatenate([self.open.rows[name], runs[name]]) for name in runs}
        new_runs = np.stack([starts, stops, np.arange(len(self.open), len(parts["size"]))])
        group = _group_touching(
            np.hstack([self._last_runs, new_runs]), line_size, len(parts["size"])
        )

        merged = Detections(_merge(parts, group, scores.shape[1]), self.classes)
        is_open = merged.rows["last_line"] == self._next_line - 1
        self.open = merged[is_open]
        self._last_runs = new_runs[
            :, np.searchsorted(starts, (len(scores) - 1) * line_size) :
        ].copy()
        self._last_runs[:2] -= len(scores) * line_size
        self._last_runs[2] = (np.cumsum(is_open) - 1)[group[self._last_runs[2]]]
        return Detections.joined([ended, merged[~is_open]]) if ended else merged[~is_open]

    def close(self) -> Detections:
        """End the open detections and return them."""
        ended, self.open, self._last_runs = self.open, self._empty, _NO_RUNS
        return ended


def find_detections(scores: Array, classes: Sequence[str], thresholds: Array) -> Detections:
    """Return all detections in scores of shape (lines, samples, classes), the strongest first."""
    joiner = DetectionJoiner(classes)
    return Detections.joined([joiner.add(0, scores, thresholds), joiner.close()]).strongest_first()


def _line_size(scores: Array) -> int:
    return int((scores.shape[1] + PADDING) * scores.shape[2])


def _find_runs(scores: Array, thresholds: Array) -> tuple[Array, Array]:
    """Return the flat index at which each run starts, and the index just past its end."""
    lines, samples, classes = scores.shape
    over = np.zeros(lines * _line_size(scores) + 1, bool)
    rows = over[:-1].reshape(lines, classes, samples + PADDING)
    for k in range(classes):  # NumPy is slow along a short last axis
        np.greater(scores[..., k], thresholds[..., k], out=rows[:, k, PADDING:])
    edges = np.flatnonzero(over[1:] != over[:-1]) + 1
    return edges[::2], edges[1::2]


def _run_fields(first_line: int, scores: Array, starts: Array, stops: Array) -> dict[str, Array]:
    """Treat each run as a detection of its own, and return their fields as columns."""
    _, samples, classes = scores.shape
    line, label, sample = np.unravel_index(
        starts - PADDING, (len(scores), classes, samples + PADDING)
    )
    sizes = stops - starts
    firsts, along = _concatenated_ranges(sizes)
    at = np.repeat((line * samples + sample) * classes + label, sizes) + along * classes
    values = scores.reshape(-1)[at]
    peaks = np.maximum.reduceat(values, firsts)
    to_peak = np.minimum.reduceat(np.where(values == peaks.repeat(sizes), along, samples), firsts)
    line = line + first_line
    fields = label, line, sample + to_peak, sizes, peaks, line, line, sample, sample + sizes - 1
    return dict(zip(PIXEL_FIELDS, fields, strict=True))


def _concatenated_ranges(sizes: Array) -> tuple[Array, Array]:
    """Concatenate `range(size)` for each size. Return where each range starts, and the result."""
    firsts = np.cumsum(sizes) - sizes
    return firsts, np.arange(sizes.sum()) - firsts.repeat(sizes)


def _group_touching(runs: Array, line_size: int, parts: int) -> Array:
    """Return a group number for each part. Parts that touch get the same number.

    `runs` has three rows: each run's start, its stop and its part. It is sorted by start.
    """
    starts, stops, part = runs
    first = np.searchsorted(stops, starts - line_size)
    above = np.searchsorted(starts, stops - line_size, "right") - first
    if not above.any():
        return np.arange(parts)
    links = part.repeat(above), part[first.repeat(above) + _concatenated_ranges(above)[1]]
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(parts, parts))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def _merge(parts: dict[str, Array], group: Array, samples: int) -> Array:
    """Merge the parts of each group into one detection.

    Of equal peaks, the first in the scene is kept, so the result does not depend on how the lines
    were split into batches.
    """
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
