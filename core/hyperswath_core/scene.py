"""A cube and what its file says about it."""

from dataclasses import dataclass, field
from pathlib import Path

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.geo import MapGrid
from hyperswath_core.model import Bands


@dataclass(frozen=True, eq=False)
class Scene:
    path: Path
    cube: Array  # (lines, samples, bands) as stored, usually mapped from the file
    bands: Bands = field(default_factory=Bands)
    good_bands: Array | None = None  # a mask
    calibration: Calibration = field(default_factory=Calibration)
    grid: MapGrid | None = None
