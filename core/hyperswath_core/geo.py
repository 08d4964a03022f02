"""Where a scene's pixels are on the ground."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array


@dataclass(frozen=True)
class MapGrid:
    crs_wkt: str
    transform: tuple[float, ...]  # a, b, c, d, e, f of x = a sample + b line + c, from the corner
    envi_fields: dict[str, str]  # the same, as an ENVI header states it

    def lon_lat(self, line: Array, sample: Array) -> tuple[Array, Array]:
        """WGS 84 degrees at the centres of these pixels."""
        from rasterio.warp import transform

        a, b, c, d, e, f = self.transform
        across, down = sample + 0.5, line + 0.5
        x, y = a * across + b * down + c, d * across + e * down + f
        lon, lat = transform(self.crs_wkt, "EPSG:4326", x, y)
        return np.array(lon), np.array(lat)
