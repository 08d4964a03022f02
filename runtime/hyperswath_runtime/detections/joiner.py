"""Joining the pixels over the threshold into detections, as lines arrive.

A part is a piece of a detection: either one that new lines have begun, or a detection that is still
open from earlier lines. Parts that turn out to touch are merged into the earlier of them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.thresholds import indices_over
from hyperswath_runtime.detections.record import PACKED, Detections
from hyperswath_runtime.simd.jit import inlined, kernel


class DetectionJoiner:
    """Joins pixels of one class that touch, corners included, into one detection."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, self._empty = classes, Detections(np.empty(0, PACKED), classes)
        # The open detections are those that touch the last line, and so may still grow.
        self.open, self._next_line = self._empty, 0
        # (2, samples + 2, classes, 2): for even and odd lines, each pixel's latest line over the
        # threshold, and its part there. It means nothing while no detection is open.
        self._seen = np.empty((2, 0, len(classes), 2), np.int64)
        self._join(0, np.empty((0, 0, len(classes))), np.empty(0, np.int64))  # loads the kernel

    def add(self, first_line: int, scores: Array, thresholds: Array) -> Detections:
        """Add scores of shape (lines, samples, classes), and return the detections that ended.

        `thresholds` is (classes,), or (lines, 1, classes). If these lines do not directly follow
        the previous ones, all open detections end first.
        """
        ended = self._empty if first_line == self._next_line else self.close()
        self._next_line = first_line + len(scores)
        if not len(over := indices_over(scores, thresholds)):
            return self.close() if self.open else ended
        newly_ended = self._join(first_line, scores, over)
        return Detections.joined([ended, newly_ended]) if ended else newly_ended

    def close(self) -> Detections:
        """End the open detections and return them."""
        ended, self.open = self.open, self._empty
        return ended

    def _join(self, first_line: int, scores: Array, over: Array) -> Detections:
        if not self.open:
            self._seen = np.full((2, scores.shape[1] + 2, len(self.classes), 2), first_line - 2)
        values, lines = scores.reshape(-1)[over].astype(np.float64), (first_line, self._next_line)
        ended, still_open = _join(over, values, lines, self._seen, self.open.rows)
        self.open = Detections(still_open, self.classes)
        return Detections(ended, self.classes)


def find_detections(scores: Array, classes: Sequence[str], thresholds: Array) -> Detections:
    """Return all detections in scores of shape (lines, samples, classes), the strongest first."""
    joiner = DetectionJoiner(classes)
    return Detections.joined([joiner.add(0, scores, thresholds), joiner.close()]).strongest_first()


@kernel
def _join(
    over: Array, values: Array, lines: tuple[int, int], seen: Array, earlier: Array
) -> tuple[Array, Array]:
    """Join the scores at the flat indices `over`, in this range of lines, to the `earlier` ones.

    Return the detections that have ended, and those that are open.
    """
    samples, classes, count = seen.shape[1] - 2, seen.shape[2], len(earlier)
    # The memory is touched only as far as it is used.
    parts, merged_into = np.empty(count + len(over), PACKED), np.empty(count + len(over), np.int64)
    for part in range(count):
        parts[part], merged_into[part] = earlier[part], part
    for k in range(len(over)):
        pixel, label = divmod(over[k], classes)
        line, sample = divmod(pixel, samples)
        line, part = line + lines[0], count
        _begin(parts[part], label, line, sample, values[k])
        merged_into[part] = part
        for down, across in ((0, -1), (-1, -1), (-1, 0), (-1, 1)):
            row, column = (line + down) & 1, sample + across + 1
            if seen[row, column, label, 0] == line + down:
                part = _merge(
                    parts, merged_into, part, _root(merged_into, seen[row, column, label, 1])
                )
        count += part == count  # the place is used again if the pixel has joined another part
        seen[line & 1, sample + 1, label, 0], seen[line & 1, sample + 1, label, 1] = line, part
    return _split(parts[:count], merged_into, seen[(lines[1] - 1) & 1], lines[1] - 1)


@inlined
def _begin(part: Any, label: int, line: int, sample: int, score: float) -> None:
    part["class"], part["size"], part["peak"] = label, 1, score
    part["line"] = part["first_line"] = part["last_line"] = line
    part["sample"] = part["first_sample"] = part["last_sample"] = sample
    part["longitude"] = part["latitude"] = part["time"] = np.nan


@inlined
def _root(merged_into: Array, part: int) -> int:
    while merged_into[part] != part:
        merged_into[part] = merged_into[merged_into[part]]
        part = merged_into[part]
    return part


@inlined
def _merge(parts: Array, merged_into: Array, one: int, other: int) -> int:
    """Merge two parts, and return the one that is left.

    Of equal peaks, the first in the scene is kept, so the result does not depend on how the lines
    were split into batches.
    """
    first, last = min(one, other), max(one, other)
    if first != last:
        kept, gone, merged_into[last] = parts[first], parts[last], first
        if (-gone["peak"], gone["line"], gone["sample"]) < (
            -kept["peak"],
            kept["line"],
            kept["sample"],
        ):
            kept["peak"], kept["line"], kept["sample"] = gone["peak"], gone["line"], gone["sample"]
        kept["size"] += gone["size"]
        kept["first_line"] = min(kept["first_line"], gone["first_line"])
        kept["last_line"] = max(kept["last_line"], gone["last_line"])
        kept["first_sample"] = min(kept["first_sample"], gone["first_sample"])
        kept["last_sample"] = max(kept["last_sample"], gone["last_sample"])
    return first


@inlined
def _split(parts: Array, merged_into: Array, seen: Array, last_line: int) -> tuple[Array, Array]:
    """Return the ended and the open detections, and point the last line's `seen` at the open."""
    places, ended, still_open = np.empty(len(parts), np.int64), 0, 0
    for part in range(len(parts)):
        if merged_into[part] == part and parts[part]["last_line"] == last_line:
            places[part], still_open = still_open, still_open + 1
        elif merged_into[part] == part:
            places[part], ended = ended, ended + 1
    results = np.empty(ended, PACKED), np.empty(still_open, PACKED)
    for part in range(len(parts)):
        if merged_into[part] == part:
            results[int(parts[part]["last_line"] == last_line)][places[part]] = parts[part]
    for sample in range(len(seen) if still_open else 0):
        for label in range(seen.shape[1]):
            if seen[sample, label, 0] == last_line:
                seen[sample, label, 1] = places[_root(merged_into, seen[sample, label, 1])]
    return results
