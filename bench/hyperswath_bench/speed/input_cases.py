"""Benchmark inputs that resemble users' scenes: odd widths, and any bands, type or interleave."""

from dataclasses import dataclass

import numpy as np

from hyperswath_bench.speed.workloads import raw_lines
from hyperswath_core.arrays import Array
from hyperswath_core.scenes.envi import INTERLEAVE_AXES
from hyperswath_core.sensor.calibration import Calibration

DISTINCT_LINES = 7  # a scene repeats this many random lines


@dataclass(frozen=True)
class InputCase:
    """The shape, data type and storage of one input."""

    bands: int
    samples: int
    dtype: str
    interleave: str
    memory: str = "mapped"  # pinned, ordinary or mapped
    classes: int = 1
    blank: bool = False  # if True, all counts are zero, so every pixel is invalid

    def __str__(self) -> str:
        dtype = np.dtype(self.dtype)
        words = f"{self.bands} x {self.samples} {self.interleave} {dtype.name}, {self.memory}"
        words += ", big-endian" * (dtype.byteorder == ">") + ", all invalid" * self.blank
        return words + f", {self.classes} classes" * (self.classes > 1)

    def stored(self, lines: int) -> tuple[Array, Calibration]:
        """Return raw counts in this case's interleave and data type, and their calibration."""
        raw, calibration = raw_lines(DISTINCT_LINES, self.samples, self.bands)
        cube = (raw * (not self.blank)).astype(self.dtype)[np.arange(lines) % DISTINCT_LINES]
        return np.ascontiguousarray(
            cube.transpose(INTERLEAVE_AXES[self.interleave.lower()])
        ), calibration

    def as_cube(self, stored: Array) -> Array:
        """Return a (lines, samples, bands) view of the counts from `stored`."""
        return stored.transpose(np.argsort(INTERLEAVE_AXES[self.interleave.lower()]))
