"""A cube and what its file says about it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.geo.grid import Grid
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration

# About how many lines and pixels `usable_bands` samples.
SURVEY_LINES, SURVEY_PIXELS = 200, 20_000


@dataclass(frozen=True, eq=False)
class Scene:
    path: Path
    cube: Array  # (lines, samples, bands) as stored, usually mapped from a file
    bands: Bands = field(default_factory=Bands)
    calibration: Calibration = field(default_factory=Calibration)
    grid: Grid | None = None
    storage: str = "an array"  # a description of the file format, for people to read
    names: tuple[str, ...] = ()  # band names or, in a classification image, class names
    in_place: bool = False  # true if mapped directly from its file, and so quick to open again

    def usable_bands(self) -> Array:
        """Return a mask of the bands that are not listed as bad, vary, and are mostly valid."""
        lines, samples, bands = self.cube.shape
        # Blank margins and lines are common, so the lines are spread over the whole scene.
        sampled_lines = np.unique(np.linspace(0, lines - 1, SURVEY_LINES).astype(int))
        step = max(1, len(sampled_lines) * samples // SURVEY_PIXELS)
        raw = np.concatenate(
            [self.cube[line, k % step :: step] for k, line in enumerate(sampled_lines)]
        )
        usable = self.calibration.usable(raw)
        usable &= (usable & (raw != 0)).any(1, keepdims=True)
        first = raw[usable.argmax(0), np.arange(bands)]
        varies, valid_counts = (usable & (raw != first)).any(0), usable.sum(0)
        # A dead sensor element makes its sample invalid in every line, so a band with many dead
        # elements is better left out.
        live_elements = np.isfinite(self.calibration.affine(np.arange(bands))[0]).sum(0)
        mask = (
            varies
            & (2 * valid_counts >= valid_counts.max())
            & (live_elements >= 0.95 * np.median(live_elements))
            & (live_elements > 0)
        )
        return np.asarray(mask if self.bands.good is None else mask & self.bands.good)
