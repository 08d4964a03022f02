"""A scene that is not on a map grid, but has a longitude and latitude for every pixel."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import WGS84, offsets_m
from hyperswath_core.geo.grid import Grid

INDEXED_PIXELS = 250_000  # about the most pixels that the nearest-pixel search tree holds


class LocationGrid(Grid):
    """A grid read from a file of per-pixel positions, such as AVIRIS-NG's `loc`.

    The first band is longitude and the second is latitude, unless the band names say otherwise.
    """

    def __init__(self, path: Path, cube: Array, names: Sequence[str], size: Sequence[int]) -> None:
        """`cube` and `names` are the file's data and band names; `size` is (lines, samples).

        `size` is that of the scene, which may have fewer lines than the file.
        """
        self.crs, self.envi_fields, self._path, self._cube = WGS84, {}, path, cube
        lines, samples, _ = cube.shape
        self._lon_lat_bands = [
            next((k for k, name in enumerate(names) if word in name.lower()), default_band)
            for default_band, word in enumerate(("lon", "lat"))
        ]
        self._last_pixel = np.subtract(size, 1)
        self._step = int(np.ceil(np.sqrt(lines * samples / INDEXED_PIXELS)))
        coarse = np.mgrid[: size[0] : self._step, : size[1] : self._step].reshape(2, -1).T
        self._indexed_pixels = coarse[np.isfinite(self.to_map(*coarse.T)[0])]
        if not len(self._indexed_pixels):
            raise InputError(f"{path} does not hold longitudes and latitudes in degrees.")

    def __str__(self) -> str:
        return f"longitude and latitude of each pixel, from {self._path.name}"

    def to_map(self, line: Array, sample: Array) -> tuple[Array, Array]:
        at = np.column_stack([line, sample]).round().clip(0, self._last_pixel).astype(int)
        lon, lat = self._cube[at[:, :1], at[:, 1:], self._lon_lat_bands].astype(float).T
        known = (np.abs(lon) <= 360) & (np.abs(lat) <= 90) & ((lon != 0) | (lat != 0))
        return np.where(known, lon, np.nan), np.where(known, lat, np.nan)

    def pixel_m(self, line: float, sample: float) -> float:
        return super().pixel_m(*np.minimum([line, sample], self._last_pixel - 1).clip(0))

    def from_map(self, x: Array, y: Array) -> tuple[Array, Array]:
        places = self._to_metres(x, y)
        found = np.full(places.shape, np.nan)
        for k in np.flatnonzero(np.isfinite(places).all(1) & (np.abs(y) <= 90)):
            found[k] = self._refine(places[k], self._indexed_pixels[self._tree.query(places[k])[1]])
        return found[:, 0], found[:, 1]

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._to_metres(*self.to_map(*self._indexed_pixels.T)))

    def _to_metres(self, lon: Array, lat: Array) -> Array:
        """Return (positions, 2) metres east and north of the first indexed pixel.

        Unlike longitudes, these offsets do not jump at 180 degrees.
        """
        return offsets_m(self.to_map(*self._indexed_pixels[:1].T), lon, lat)

    def _refine(self, place: Array, start: Array) -> Array:
        """Return the fractional line and sample of `place`, searching around the pixel `start`.

        The offset from the nearest pixel comes from a local linear fit, so the result may lie
        outside the scene.
        """
        reach = 3 * self._step
        low, high = (start - reach).clip(0), np.minimum(start + reach, self._last_pixel) + 1
        pixels = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T
        ground = self._to_metres(*self.to_map(*pixels.T))
        pixels, ground = (x[np.isfinite(ground[:, 0])] for x in (pixels, ground))
        nearest = np.hypot(*(ground - place).T).argmin()
        slope, _, rank, _ = np.linalg.lstsq(pixels - pixels.mean(0), ground - ground.mean(0))
        if rank < 2:
            return np.full(2, np.nan)
        return np.asarray(pixels[nearest] + (place - ground[nearest]) @ np.linalg.pinv(slope))
