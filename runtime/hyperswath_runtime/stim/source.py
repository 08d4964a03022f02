"""A cube that is calibrated a tile at a time, on several threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.errors import InputError
from hyperswath_runtime.detector import available_cores

Result = TypeVar("Result")
Tile = tuple[slice, slice]
TILE_SIDE = 48  # roughly; larger tiles spend less on margins, but more on missing the cache
MOST_BANDS = 2048
ALL = slice(None)


def check_cube(cube: Array, calibration: Calibration) -> None:
    if cube.ndim != 3 or not cube.size:
        raise InputError(f"STIM takes an array of (lines, samples, bands), not {cube.shape}.")
    if cube.dtype.kind not in "iuf":
        raise InputError(f"STIM takes integers or floats, not {cube.dtype}.")
    if cube.shape[2] > MOST_BANDS:
        raise InputError(f"STIM takes up to {MOST_BANDS} bands, not {cube.shape[2]}.")
    if calibration.dark is not None and calibration.dark.shape != cube.shape[1:]:
        raise InputError(
            f"Dark and white are {calibration.dark.shape}, and each line is {cube.shape[1:]}."
        )


@dataclass(frozen=True, eq=False)
class Source:
    cube: Array
    calibration: Calibration
    used: Array  # indices of bands
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise InputError(f"The number of threads must be at least 1, not {self.threads}.")

    def read(self, tile: Tile, reach: int = 0) -> tuple[Array, Array, Array]:
        """Calibrated values, and the lines and samples of them that make the tile and its margin.

        Past the cube's edges the margin is its reflection.
        """
        down, across = (
            _reflected(np.arange(span.start - reach, span.stop + reach), length)
            for span, length in zip(tile, self.cube.shape, strict=False)
        )
        lines, samples = (slice(axis.min(), axis.max() + 1) for axis in (down, across))
        values = self.calibration.apply(self.cube[lines, samples], self.used, samples)
        return values, down - lines.start, across - samples.start

    def map(
        self, work: Callable[[Tile], Result], lines: slice = ALL
    ) -> Iterator[tuple[Tile, Result]]:
        """Each tile of `lines` with its result, in order. Threads do not change the tiles."""
        first, stop, _ = lines.indices(len(self.cube))
        tiles = list(product(_even_spans(first, stop), _even_spans(0, self.cube.shape[1])))
        threads = min(self.threads or available_cores(), len(tiles))
        if threads <= 1:
            yield from zip(tiles, map(work, tiles), strict=True)
            return
        with ThreadPoolExecutor(threads, "hyperswath-stim") as pool:
            yield from zip(tiles, pool.map(work, tiles), strict=True)


def _even_spans(first: int, stop: int) -> list[slice]:
    count = max(1, round((stop - first) / TILE_SIDE)) if stop > first else 0
    return [slice(*ends) for ends in pairwise(np.linspace(first, stop, count + 1, dtype=int))]


def _reflected(indices: Array, length: int) -> Array:
    period = max(1, 2 * length - 2)
    return np.asarray(np.minimum(indices % period, -indices % period))
