"""Grids, which convert between a scene's pixels and coordinates on the ground."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.geo.earth import WGS84, crs_name, offsets_m, reproject


class Grid(ABC):
    """Converts between (line, sample) and map coordinates (x, y).

    Integer lines and samples are pixel centres. NaN stands for an unknown position.
    """

    crs: str  # the coordinate system; empty if the coordinates are not tied to the Earth
    envi_fields: dict[str, str]  # the ENVI header fields that describe this grid

    @abstractmethod
    def to_map(self, line: Array, sample: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def from_map(self, x: Array, y: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def __str__(self) -> str: ...

    def lon_lat(self, line: Array, sample: Array) -> tuple[Array, Array]:
        """Return the longitude and latitude of these pixels, in WGS 84 degrees."""
        lon, lat = reproject(self.crs, WGS84, *self.to_map(line, sample))
        return (lon + 180) % 360 - 180, lat

    def pixels(self, x: Array, y: Array, crs: str = "") -> tuple[Array, Array]:
        """Return the fractional line and sample of coordinates in `crs`, by default the grid's."""
        return self.from_map(*reproject(crs, self.crs, x, y) if crs else (x, y))

    def pixel_m(self, line: float, sample: float) -> float:
        """Return the length of this pixel's shorter side in metres, or map units with no `crs`."""
        corner = np.array([line, line + 1, line]), np.array([sample, sample, sample + 1])
        x, y = self.to_map(*corner)
        if self.crs:
            lon, lat = self.lon_lat(*corner)
            x, y = offsets_m((lon[0], lat[0]), lon, lat).T
        return float(np.hypot(x[1:] - x[0], y[1:] - y[0]).min())


@dataclass(frozen=True)
class MapGrid(Grid):
    """A regular grid, on which map coordinates are an affine function of line and sample."""

    crs: str
    # The coefficients a to f of x = a * sample + b * line + c and y = d * sample + e * line + f,
    # where sample and line are measured from the scene's outer corner.
    transform: tuple[float, ...]
    envi_fields: dict[str, str]

    def to_map(self, line: Array, sample: Array) -> tuple[Array, Array]:
        a, b, c, d, e, f = self.transform
        across, down = sample + 0.5, line + 0.5
        return a * across + b * down + c, d * across + e * down + f

    def from_map(self, x: Array, y: Array) -> tuple[Array, Array]:
        a, b, c, d, e, f = self.transform
        across, down = np.linalg.inv([[a, b], [d, e]]) @ [x - c, y - f]
        return down - 0.5, across - 0.5

    def __str__(self) -> str:
        a, b, c, d, e, f = self.transform
        rotation_deg = np.degrees(np.arctan2(b, a))
        return (
            f"{crs_name(self.crs)}; corner {c:.10g}, {f:.10g}; pixels {np.hypot(a, d):.6g} x "
            f"{np.hypot(b, e):.6g}"
            + (f"; rotated {rotation_deg:.6g} degrees" if rotation_deg else "")
        )
