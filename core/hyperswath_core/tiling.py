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
