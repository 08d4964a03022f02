"""A cube and what its file says about it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.geo.grid import Grid
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration

SURVEY_LINES, SURVEY_PIXELS = 200, 20_000


@dataclass(frozen=True, eq=False)
class Scene:
    path: Path
    cube: Array  # (lines, samples, bands) as stored, usually mapped from a file
    bands: Bands = field(default_factory=Bands)
    calibration: Calibration = field(default_factory=Calibration)
    grid: Grid | None = None
    storage: str = "an array"  # the format, in words
    names: tuple[str, ...] = ()  # of the bands or, in a classification image, of the values
    in_place: bool = False  # mapped straight from its file, and so quick to open again

    def usable_bands(self) -> Array:
        """A mask of the bands that are not listed as bad, and vary and are mostly valid."""
        lines, samples, bands = self.cube.shape
        # Blank margins and lines are common, so the lines are spread over the whole scene.
        down = np.unique(np.linspace(0, lines - 1, SURVEY_LINES).astype(int))
        step = max(1, len(down) * samples // SURVEY_PIXELS)
        raw = np.concatenate([self.cube[line, k % step :: step] for k, line in enumerate(down)])
        usable = self.calibration.usable(raw)
        usable &= (usable & (raw != 0)).any(1, keepdims=True)
        first = raw[usable.argmax(0), np.arange(bands)]
        varies, filled = (usable & (raw != first)).any(0), usable.sum(0)
        # One dead element spoils its whole sample, so a band with many costs more than it gives.
        live = np.isfinite(self.calibration.affine(np.arange(bands))[0]).sum(0)
        mask = varies & (2 * filled >= filled.max()) & (live >= 0.95 * np.median(live)) & (live > 0)
        return np.asarray(mask if self.bands.good is None else mask & self.bands.good)
