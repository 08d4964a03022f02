"""Telling data in the wrong units from data that is only dark or bright.

A pixel's level is its root mean square over the bands.
"""

import logging
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.calibration import Calibration

log = logging.getLogger(__name__)

SAMPLE_SIDE = 12  # `sample_pixels` takes a grid of about this many lines by this many samples
MANY_PIXELS = 32  # fewer pixels than this may all belong to one glint or one shadow
# Limits on the level, as multiples of the training data's, for many pixels and for few. Data
# outside the first range gets a warning, and data outside the second is refused.
LEVEL_LIMITS_MANY_PIXELS = (1 / 30, 15), (1 / 1000, 50)
LEVEL_LIMITS_FEW_PIXELS = (1 / 1000, 50), (0, 300)
# A scene in the wrong units is unlikely to have any pixel within these multiples.
PLAUSIBLE_LEVELS = (1 / 20, 4)


def level_of(values: Array) -> Array:
    """Return the root mean square over the last axis, which holds the bands."""
    return np.asarray(np.sqrt(np.square(values, dtype=np.float64).mean(-1)))


def sample_pixels(lines: Array, calibration: Calibration, used: Array) -> Array:
    """Calibrate an even grid of pixels, and return the valid ones as (pixels, used bands).

    Raise InputError if the data lies so far below the dark reference that it cannot be raw counts.
    """
    line_indices = np.arange(0, len(lines), max(1, len(lines) // SAMPLE_SIDE))
    step = max(1, lines.shape[1] * len(line_indices) // SAMPLE_SIDE**2)
    sample_indices = np.arange(0, lines.shape[1], step)
    raw = lines[line_indices[:, None], sample_indices]
    values = calibration.apply(raw, used, sample_indices)
    valid = np.isfinite(values[..., 0])
    if calibration.dark is not None and valid.any():
        dark = np.median(level_of(calibration.dark[sample_indices][valid.any(0)][:, used]))
        if (top := level_of(raw[valid][:, used]).max()) < dark / 10:
            raise InputError(
                f"The data, at up to {top:.3g}, lies far below the dark reference, at {dark:.3g}. "
                "Dark and white are for raw counts only."
            )
    return np.asarray(values[valid])


@dataclass
class LevelCheck:
    """Compares the level of incoming data with that of the training data."""

    typical: Array  # (used bands,): each band's root mean square in the training data
    _warned: bool = False

    def __call__(self, pixels: Array, name: str = "The data") -> None:
        """Warn once if valid (pixels, used bands) are far off in level, or raise if very far."""
        if not len(pixels):
            return
        expected = float(level_of(self.typical))
        ratios = np.sort(level_of(pixels)) / expected
        # Data is too bright if most pixels are, but too dark only if nearly all are, since water
        # and shadow are common.
        median, p95 = ratios[(len(ratios) - 1) // 2], ratios[len(ratios) * 19 // 20]
        no_warning, allowed = (
            LEVEL_LIMITS_MANY_PIXELS if len(ratios) >= MANY_PIXELS else LEVEL_LIMITS_FEW_PIXELS
        )
        if p95 >= no_warning[0] and median <= no_warning[1]:
            return
        bright = median > no_warning[1]
        message = (
            f"{name} is about {median if bright else 1 / max(median, 1e-30):,.0f} times "
            f"{'above' if bright else 'below'} the level of the training data "
            f"({median * expected:.3g} against {expected:.3g}). Raw counts need dark and white "
            "references if the model takes reflectance, and scaled values need their scale."
        )
        if p95 < allowed[0] or median > allowed[1]:
            raise InputError(message)
        if not self._warned:
            log.warning("%s", message)
            self._warned = True
