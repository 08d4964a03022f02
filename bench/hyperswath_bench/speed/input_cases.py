"""Scenes as users have them: odd widths, few or many bands, and any type and order."""

from dataclasses import dataclass

import numpy as np

from hyperswath_bench.speed.workloads import raw_lines
from hyperswath_core.arrays import Array
from hyperswath_core.scenes.envi import INTERLEAVE_AXES
from hyperswath_core.sensor.calibration import Calibration

DISTINCT_LINES = 7


@dataclass(frozen=True)
class InputCase:
    bands: int
    samples: int
    dtype: str
    interleave: str
    memory: str = "mapped"  # pinned, ordinary or mapped
    classes: int = 1
    blank: bool = False

    def __str__(self) -> str:
        dtype = np.dtype(self.dtype)
        words = f"{self.bands} x {self.samples} {self.interleave} {dtype.name}, {self.memory}"
        words += ", big-endian" * (dtype.byteorder == ">") + ", all invalid" * self.blank
        return words + f", {self.classes} classes" * (self.classes > 1)

    def stored(self, lines: int) -> tuple[Array, Calibration]:
        """Raw counts as they lie in memory, and their references."""
        raw, calibration = raw_lines(DISTINCT_LINES, self.samples, self.bands)
        cube = (raw * (not self.blank)).astype(self.dtype)[np.arange(lines) % DISTINCT_LINES]
        return np.ascontiguousarray(
            cube.transpose(INTERLEAVE_AXES[self.interleave.lower()])
        ), calibration

    def as_cube(self, stored: Array) -> Array:
        return stored.transpose(np.argsort(INTERLEAVE_AXES[self.interleave.lower()]))
