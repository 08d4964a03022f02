"""Coordinate systems, and distances on the Earth's WGS 84 ellipsoid. pyproj does the work.

It is imported at first use, since that takes a tenth of a second and many scenes have no map.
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
    """From one coordinate system to another. A place that `target` cannot show becomes NaN."""
    if source == target or not len(x):
        return x, y
    transformer, moved = _transformer(source, target), np.full((2, len(x)), np.nan)
    if transformer:
        moved = _on_lists(transformer.transform, x, y)
        moved[:, ~np.isfinite(moved).all(0)] = np.nan
    return moved[0], moved[1]


def offsets_m(origin: tuple[ArrayLike, ArrayLike], lon: ArrayLike, lat: ArrayLike) -> Array:
    """(places, 2): how far east and north each is of the `origin`'s longitude and latitude."""
    azimuth_deg, _, distance_m = _on_lists(_ellipsoid().inv, *origin, lon, lat)
    azimuth = np.radians(azimuth_deg)
    return np.column_stack([distance_m * np.sin(azimuth), distance_m * np.cos(azimuth)])


def degrees_to_metres(degrees: float) -> float:
    """The length of a small angle along the equator."""
    return float(offsets_m((0, 0), degrees, 0)[0, 0])


def travel(lon: Array, lat: Array, azimuth_deg: Array, distance_m: Array) -> Array:
    """(2, places): the longitudes and latitudes that lie so far away in those directions."""
    return _on_lists(_ellipsoid().fwd, lon, lat, azimuth_deg, distance_m)[:2]


def crs_name(crs: str) -> str:
    """A coordinate system's EPSG code, or else its name."""
    from pyproj import CRS

    if not crs:
        return "no coordinate system"
    system = CRS(crs)
    return f"EPSG:{code}" if (code := system.to_epsg(min_confidence=70)) else system.name


def named_crs(name: str) -> str:
    """The coordinate system of a name that ends in an EPSG code, or in CRS84."""
    if name.upper().endswith("CRS84"):
        return WGS84
    code = re.fullmatch(r"(?:.*EPSG\W[\d.]*?\W*)?(\d{4,6})", name.strip(), re.IGNORECASE)
    if not (code and is_on_earth(crs := f"EPSG:{int(code[1])}")):
        raise InputError(f"{name!r} is not a known EPSG code, such as EPSG:32616.")
    return crs


def is_on_earth(crs: str) -> bool:
    """Whether the text is `EPSG:n` or WKT, of a system of map coordinates or of degrees."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    # Not `CRS(crs)`, which takes other texts too, some of which name files.
    code = re.fullmatch(r"EPSG:(\d+)", crs, re.IGNORECASE)
    try:
        system = CRS.from_epsg(code[1]) if code else CRS.from_wkt(crs)
    except CRSError:
        return False
    return system.is_projected or system.is_geographic


@lru_cache(32)
def _transformer(source: str, target: str) -> "Transformer | None":
    """None if nothing leads from one system to the other, as between two planets."""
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


def _on_lists(function: Callable[..., Any], *arguments: ArrayLike) -> Array:
    """Call pyproj with lists, because it would take an array of one value for a number."""
    arrays = np.broadcast_arrays(*(np.array(values, float, ndmin=1) for values in arguments))
    return np.array(function(*(array.tolist() for array in arrays)))
