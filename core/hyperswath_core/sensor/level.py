"""Telling data in the wrong units from data that is only dark or bright."""

import logging
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.calibration import Calibration

log = logging.getLogger(__name__)

SAMPLE_SIDE = 12  # lines, and samples of each, that are looked at
MANY_PIXELS = 32  # pixels; fewer may all be one glint or one shadow
# Multiples of the training level: the range that passes quietly, and the range that passes at all.
LIMITS_OF_MANY = (1 / 30, 15), (1 / 1000, 50)
LIMITS_OF_FEW = (1 / 1000, 50), (0, 300)
USUAL_LEVELS = (1 / 20, 4)  # no pixel of a scene in the wrong units is likely to lie in here


def level_of(values: Array) -> Array:
    """The root mean square over the bands."""
    return np.asarray(np.sqrt(np.square(values, dtype=np.float64).mean(-1)))


def sample_pixels(lines: Array, calibration: Calibration, used: Array) -> Array:
    """Calibrated (pixels, used bands): the valid ones of an even grid over the lines."""
    down = np.arange(0, len(lines), max(1, len(lines) // SAMPLE_SIDE))
    step = max(1, lines.shape[1] * len(down) // SAMPLE_SIDE**2)
    across = np.arange(0, lines.shape[1], step)
    raw = lines[down[:, None], across]
    values = calibration.apply(raw, used, across)
    valid = np.isfinite(values[..., 0])
    if calibration.dark is not None and valid.any():
        dark = np.median(level_of(calibration.dark[across][valid.any(0)][:, used]))
        if (top := level_of(raw[valid][:, used]).max()) < dark / 10:
            raise InputError(
                f"The data, at up to {top:.3g}, lies far below the dark reference, at {dark:.3g}. "
                "Dark and white are for raw counts only."
            )
    return np.asarray(values[valid])


@dataclass
class LevelCheck:
    typical: Array  # (used bands,): each band's root mean square in the training data
    _warned: bool = False

    def __call__(self, pixels: Array, name: str = "The data") -> None:
        """Refuse, or warn once of, valid (pixels, used bands) that are far from that level."""
        if not len(pixels):
            return
        expected = float(level_of(self.typical))
        ratios = np.sort(level_of(pixels)) / expected
        # Too bright takes most pixels, and too dark nearly all, since water and shadow are common.
        middle, upper = ratios[(len(ratios) - 1) // 2], ratios[len(ratios) * 19 // 20]
        quiet, allowed = LIMITS_OF_MANY if len(ratios) >= MANY_PIXELS else LIMITS_OF_FEW
        if upper >= quiet[0] and middle <= quiet[1]:
            return
        bright = middle > quiet[1]
        message = (
            f"{name} is about {middle if bright else 1 / max(middle, 1e-30):,.0f} times "
            f"{'above' if bright else 'below'} the level of the training data "
            f"({middle * expected:.3g} against {expected:.3g}). Raw counts need dark and white "
            "references if the model takes reflectance, and scaled values need their scale."
        )
        if upper < allowed[0] or middle > allowed[1]:
            raise InputError(message)
        if not self._warned:
            log.warning("%s", message)
            self._warned = True
