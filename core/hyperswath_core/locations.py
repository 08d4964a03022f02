"""A scene that is not on a map grid, but has a longitude and latitude for every pixel."""

from functools import cached_property
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.geo import WGS84, Grid
from hyperswath_core.scene import Scene

INDEXED_PIXELS = 250_000


class Locations(Grid):
    """From a file such as AVIRIS-NG's `loc`: longitude first, unless its band names differ."""

    def __init__(self, file: Scene, scene: Scene) -> None:
        self.crs, self.envi_fields, self._file = WGS84, {}, file
        (lines, samples, bands), size = file.cube.shape, scene.cube.shape[:2]
        if lines < size[0] or samples != size[1] or bands < 2:
            raise InputError(
                f"{scene.path} needs a longitude and latitude for {size[0]} x {size[1]} pixels; "
                f"{file.path} is {lines} x {samples} x {bands}."
            )
        self._axes = [
            next((k for k, name in enumerate(file.names) if word in name.lower()), usual)
            for usual, word in enumerate(("lon", "lat"))
        ]
        self._last = np.subtract(size, 1)
        self._step = int(np.ceil(np.sqrt(lines * samples / INDEXED_PIXELS)))
        coarse = np.mgrid[: size[0] : self._step, : size[1] : self._step].reshape(2, -1).T
        self._coarse = coarse[np.isfinite(self.to_map(*coarse.T)[0])]
        if not len(self._coarse):
            raise InputError(f"{file.path} does not hold longitudes and latitudes in degrees.")

    def __str__(self) -> str:
        return f"longitude and latitude of each pixel, from {self._file.path.name}"

    def to_map(self, line: Array, sample: Array) -> tuple[Array, Array]:
        at = np.column_stack([line, sample]).round().clip(0, self._last).astype(int)
        lon, lat = self._file.cube[at[:, :1], at[:, 1:], self._axes].astype(float).T
        known = (np.abs(lon) <= 360) & (np.abs(lat) <= 90) & ((lon != 0) | (lat != 0))
        return np.where(known, lon, np.nan), np.where(known, lat, np.nan)

    def pixel_m(self, line: float, sample: float) -> float:
        return super().pixel_m(*np.minimum([line, sample], self._last - 1).clip(0))

    def from_map(self, x: Array, y: Array) -> tuple[Array, Array]:
        places = self._plane(x, y)
        found = np.full(places.shape, np.nan)
        for k in np.flatnonzero(np.isfinite(places).all(1) & (np.abs(y) <= 90)):
            found[k] = self._refine(places[k], self._coarse[self._tree.query(places[k])[1]])
        return found[:, 0], found[:, 1]

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._plane(*self.to_map(*self._coarse.T)))

    def _plane(self, lon: Array, lat: Array) -> Array:
        """(places, 2), with the same scale both ways and no seam at 180 degrees."""
        origin = self.to_map(*self._coarse[:1].T)
        east = (lon - origin[0] + 180) % 360 - 180
        return np.column_stack([east * np.cos(np.radians(origin[1])), lat - origin[1]])

    def _refine(self, place: Array, start: Array) -> Array:
        """The nearest pixel, plus the rest by the local slope, which may lead outside."""
        reach = 3 * self._step
        low, high = (start - reach).clip(0), np.minimum(start + reach, self._last) + 1
        pixels = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T
        ground = self._plane(*self.to_map(*pixels.T))
        pixels, ground = (x[np.isfinite(ground[:, 0])] for x in (pixels, ground))
        nearest = np.hypot(*(ground - place).T).argmin()
        slope, _, rank, _ = np.linalg.lstsq(pixels - pixels.mean(0), ground - ground.mean(0))
        if rank < 2:
            return np.full(2, np.nan)
        return np.asarray(pixels[nearest] + (place - ground[nearest]) @ np.linalg.pinv(slope))
