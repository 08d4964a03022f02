"""A cube that is calibrated a tile at a time, on several threads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.threads import map_on_threads, thread_count

Result = TypeVar("Result")
Tile = tuple[slice, slice]
TILE_SIDE = 64  # approximate; larger tiles spend less on margins, but miss the cache more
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
class TiledCube:
    cube: Array
    calibration: Calibration
    used: Array  # indices of bands
    threads: int | None = None

    def read(self, tile: Tile, reach: int = 0) -> tuple[Array, Array, Array]:
        """Calibrate a tile and a margin of `reach` pixels, and return (values, down, across).

        `values[down][:, across]` is the tile with its margin. Past the cube's edges, the margin is
        a reflection of the cube.
        """
        (lines, down), (samples, across) = (
            _with_margin(span.start - reach, span.stop + reach, length)
            for span, length in zip(tile, self.cube.shape, strict=False)
        )
        return self.calibration.apply(self.cube[lines, samples], self.used, samples), down, across

    def map(
        self, work: Callable[[Tile], Result], lines: slice = ALL, tall: bool = False
    ) -> Iterator[tuple[Tile, Result]]:
        """Run `work` on each tile of `lines`, and yield (tile, result) pairs in order.

        The tiles are the same for any number of threads. `tall` makes them taller, which suits a
        wide margin, or work so quick that the threads would mostly wait for the GIL.
        """
        first, stop, _ = lines.indices(len(self.cube))
        down = _even_spans(first, stop, TILE_SIDE * 5 // 3 if tall else TILE_SIDE)
        tiles = list(product(down, _even_spans(0, self.cube.shape[1], TILE_SIDE)))
        return zip(tiles, map_on_threads(work, tiles, thread_count(self.threads)), strict=True)


def _even_spans(first: int, stop: int, size: int) -> list[slice]:
    if stop <= first:
        return []
    count = max(1, round((stop - first) / size))
    return [
        slice(*ends)
        for ends in pairwise(first + (stop - first) * k // count for k in range(count + 1))
    ]


@lru_cache(256)
def _with_margin(first: int, stop: int, length: int) -> tuple[slice, Array]:
    """Return the slice of an axis that a span needs, and the span's indices into that slice.

    Indices past either end of the axis are reflected.
    """
    indices, period = np.arange(first, stop), max(1, 2 * length - 2)
    indices = np.minimum(indices % period, -indices % period)
    return slice(indices.min(), indices.max() + 1), indices - indices.min()
