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

INDEXED_PIXELS = 250_000


class LocationGrid(Grid):
    """From a file such as AVIRIS-NG's `loc`: longitude first, unless its band names differ."""

    def __init__(self, path: Path, cube: Array, names: Sequence[str], size: Sequence[int]) -> None:
        """`cube` and its band `names` are the file's. `size` is the scene's lines and samples."""
        self.crs, self.envi_fields, self._path, self._cube = WGS84, {}, path, cube
        lines, samples, _ = cube.shape
        self._axes = [
            next((k for k, name in enumerate(names) if word in name.lower()), usual)
            for usual, word in enumerate(("lon", "lat"))
        ]
        self._last = np.subtract(size, 1)
        self._step = int(np.ceil(np.sqrt(lines * samples / INDEXED_PIXELS)))
        coarse = np.mgrid[: size[0] : self._step, : size[1] : self._step].reshape(2, -1).T
        self._coarse = coarse[np.isfinite(self.to_map(*coarse.T)[0])]
        if not len(self._coarse):
            raise InputError(f"{path} does not hold longitudes and latitudes in degrees.")

    def __str__(self) -> str:
        return f"longitude and latitude of each pixel, from {self._path.name}"

    def to_map(self, line: Array, sample: Array) -> tuple[Array, Array]:
        at = np.column_stack([line, sample]).round().clip(0, self._last).astype(int)
        lon, lat = self._cube[at[:, :1], at[:, 1:], self._axes].astype(float).T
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
        """(places, 2) in metres from the first pixel, and so with no seam at 180 degrees."""
        return offsets_m(self.to_map(*self._coarse[:1].T), lon, lat)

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
