"""Coordinate systems, and distances on the Earth's WGS 84 ellipsoid. pyproj does the work.

pyproj is imported at first use: the import takes a tenth of a second, and many scenes have no map.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError

if TYPE_CHECKING:
    from pyproj import Geod, Transformer

WGS84 = "EPSG:4326"


def reproject(source: str, target: str, x: Array, y: Array) -> tuple[Array, Array]:
    """Convert coordinates from `source` to `target`. Those that cannot be converted become NaN."""
    if source == target or not len(x):
        return x, y
    transformer, moved = _transformer(source, target), np.full((2, len(x)), np.nan)
    if transformer:
        moved = _call_with_lists(transformer.transform, x, y)
        moved[:, ~np.isfinite(moved).all(0)] = np.nan
    return moved[0], moved[1]


def offsets_m(origin: tuple[ArrayLike, ArrayLike], lon: ArrayLike, lat: ArrayLike) -> Array:
    """Return (positions, 2) metres east and north of `origin`, a longitude and latitude."""
    azimuth_deg, _, distance_m = _call_with_lists(_ellipsoid().inv, *origin, lon, lat)
    azimuth = np.radians(azimuth_deg)
    return np.column_stack([distance_m * np.sin(azimuth), distance_m * np.cos(azimuth)])


def degrees_to_metres(degrees: float) -> float:
    """Return the length in metres of a small angle along the equator."""
    return float(offsets_m((0, 0), degrees, 0)[0, 0])


def travel(lon: Array, lat: Array, azimuth_deg: Array, distance_m: Array) -> Array:
    """Move from each position by a distance along an azimuth. Return (2, positions): lon, lat."""
    return _call_with_lists(_ellipsoid().fwd, lon, lat, azimuth_deg, distance_m)[:2]


def crs_name(crs: str) -> str:
    """Return a coordinate system's EPSG code or, if it has none, its name."""
    from pyproj import CRS

    if not crs:
        return "no coordinate system"
    system = CRS(crs)
    return f"EPSG:{code}" if (code := system.to_epsg(min_confidence=70)) else system.name


def named_crs(name: str) -> str:
    """Return `EPSG:n` for a name that ends in an EPSG code or in CRS84, or raise InputError."""
    if name.upper().endswith("CRS84"):
        return WGS84
    code = re.fullmatch(r"(?:.*EPSG\W[\d.]*?\W*)?(\d{4,6})", name.strip(), re.IGNORECASE)
    if not (code and is_on_earth(crs := f"EPSG:{int(code[1])}")):
        raise InputError(f"{name!r} is not a known EPSG code, such as EPSG:32616.")
    return crs


def is_on_earth(crs: str) -> bool:
    """Return whether `crs` is `EPSG:n` or WKT for a projected or geographic coordinate system."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    # `CRS(crs)` is avoided because it accepts other kinds of text too, some of which name files.
    code = re.fullmatch(r"EPSG:(\d+)", crs, re.IGNORECASE)
    try:
        system = CRS.from_epsg(code[1]) if code else CRS.from_wkt(crs)
    except CRSError:
        return False
    return system.is_projected or system.is_geographic


@lru_cache(32)
def _transformer(source: str, target: str) -> "Transformer | None":
    """Return a transformer, or None if there is no conversion, as between two planets."""
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        return None


@cache
def _ellipsoid() -> "Geod":
    from pyproj import Geod

    return Geod(ellps="WGS84")


def _call_with_lists(function: Callable[..., Any], *arguments: ArrayLike) -> Array:
    """Call a pyproj function with lists, since it would treat a one-element array as a scalar."""
    arrays = np.broadcast_arrays(*(np.array(values, float, ndmin=1) for values in arguments))
    return np.array(function(*(array.tolist() for array in arrays)))
