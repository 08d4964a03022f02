"""Cutting a scene into pieces."""

from collections.abc import Callable, Iterator

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration

Progress = Callable[[int, int], None]  # called with the work done and the total


def no_progress(done: int, total: int) -> None:
    """The progress callback for callers who show none."""


def spans(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most `step` that cover `length`."""
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def windows(
    cube: Array, corners: Array, shape: tuple[int, int], calibration: Calibration, used: Array
) -> Array:
    """Calibrated (windows, *shape, used bands) at (windows, 2) corners; NaN outside the cube."""
    lines = corners[:, 0, None, None] + np.arange(shape[0])[:, None]
    samples = corners[:, 1, None, None] + np.arange(shape[1])
    down, across = lines.clip(0, cube.shape[0] - 1), samples.clip(0, cube.shape[1] - 1)
    values = calibration.apply(cube[down, across], used, across)
    values[(lines != down) | (samples != across)] = np.nan
    return values


def window(
    cube: Array, lines: slice, samples: slice, calibration: Calibration, used: Array
) -> Array:
    """One of `windows`, read without an index. It overlaps the cube, and may start below zero."""
    inside = tuple(slice(max(span.start, 0), span.stop) for span in (lines, samples))
    values = calibration.apply(cube[inside], used, inside[1])
    shape = lines.stop - lines.start, samples.stop - samples.start, len(used)
    if values.shape == shape:
        return values
    framed = np.full(shape, np.nan, np.float32)
    top, left = max(-lines.start, 0), max(-samples.start, 0)
    framed[top : top + values.shape[0], left : left + values.shape[1]] = values
    return framed
