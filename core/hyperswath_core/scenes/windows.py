"""Cutting calibrated windows out of a cube."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.calibration import Calibration


def windows(
    cube: Array, corners: Array, shape: tuple[int, int], calibration: Calibration, used: Array
) -> Array:
    """Return calibrated windows as (windows, *shape, used bands).

    `corners` holds each window's first line and sample. A window may reach past the cube's edges,
    and is NaN there.
    """
    # An all-zero pixel is invalid, so calibration turns whatever is not filled in into NaN.
    raw, (lines, samples) = np.zeros((len(corners), *shape, cube.shape[2]), cube.dtype), shape
    for window, (top, left) in zip(raw, corners.tolist(), strict=True):
        inside = cube[max(top, 0) : max(top + lines, 0), max(left, 0) : max(left + samples, 0)]
        window[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]] = inside
    sample_indices = (corners[:, 1, None, None] + np.arange(samples)).clip(0, cube.shape[1] - 1)
    return calibration.apply(raw, used, sample_indices)
