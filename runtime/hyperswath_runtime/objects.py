"""Joining the pixels over the threshold into detections, as lines arrive."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hyperswath_core.arrays import Array

# One detection. `line` and `sample` are those of its peak; the bounds are inclusive.
DETECTION = np.dtype(
    [(name, "i8") for name in ("class", "line", "sample", "size")]
    + [("peak", "f4")]
    + [(name, "i8") for name in ("first_line", "last_line", "first_sample", "last_sample")]
)
NO_DETECTIONS = np.empty(0, DETECTION)
# How each field of a detection follows from those of its parts.
_MERGES = {
    "size": np.add,
    "first_line": np.minimum,
    "last_line": np.maximum,
    "first_sample": np.minimum,
    "last_sample": np.maximum,
}


@dataclass
class ObjectJoiner:
    """Pixels of one class that touch, corners included, are one detection."""

    thresholds: Array  # one per class

    def __post_init__(self) -> None:
        self.open = NO_DETECTIONS
        self._frontier = np.empty(
            (0, 0), np.intp
        )  # which open one each pixel of the last line is in
        self._next_line = 0

    def add(self, first_line: int, scores: Array) -> Array:
        """Take (lines, samples, classes), and give the detections that have ended."""
        ended = NO_DETECTIONS if first_line == self._next_line else self.close()
        self._next_line = first_line + len(scores)
        hits = np.flatnonzero(scores > self.thresholds)
        if not len(hits):
            return ended if not len(self.open) else self.close()
        line, sample, label = np.unravel_index(hits, scores.shape)
        pixels = np.ones(len(hits), DETECTION)
        pixels["class"], pixels["peak"] = label, scores[line, sample, label]
        pixels["line"] = pixels["first_line"] = pixels["last_line"] = first_line + line
        pixels["sample"] = pixels["first_sample"] = pixels["last_sample"] = sample
        parts = np.concatenate([self.open, pixels])

        # Each pixel's index among the parts, under the previous line and between blank columns.
        index = np.full(np.add(scores.shape, (1, 2, 0)), -1, np.intp)
        if len(self.open):
            index[0] = self._frontier
        own = index[line + 1, sample + 1, label] = np.arange(len(self.open), len(parts))
        before = np.stack(
            [index[line + i, sample + j, label] for i, j in ((0, 0), (0, 1), (0, 2), (1, 0))]
        )
        links = np.broadcast_to(own, before.shape)[before >= 0], before[before >= 0]
        graph = coo_array((np.ones(len(links[0]), bool), links), shape=(len(parts), len(parts)))
        group = connected_components(graph, directed=False)[1]

        merged = _merge(parts, group)
        is_open = merged["last_line"] == self._next_line - 1
        self.open = merged[is_open]
        self._frontier = np.where(index[-1] >= 0, (np.cumsum(is_open) - 1)[group[index[-1]]], -1)
        return np.concatenate([ended, merged[~is_open]])

    def close(self) -> Array:
        """End the detections that touch the last line."""
        ended, self.open = self.open, NO_DETECTIONS
        return ended


def _merge(parts: Array, group: Array) -> Array:
    """One detection per group. Of equal peaks the first in the scene wins, wherever batches end."""
    order = np.lexsort((parts["sample"], parts["line"], -parts["peak"], group))
    parts, starts = parts[order], np.flatnonzero(np.diff(group[order], prepend=-1))
    merged = parts[starts]
    for name, combine in _MERGES.items():
        merged[name] = combine.reduceat(parts[name], starts)
    return merged
