"""Where a sample looks: for a level camera over flat ground, or for lines on a map."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.geo import MapGrid, gdal, grid_of_header
from hyperswath_runtime.stream.wire import Map

EQUATOR_M, ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84
LARGEST_COORDINATE = 1e9  # off any map of the Earth; GDAL can take hours over a far larger one


def ground_positions(fixes: Array, sample: Array, samples: int, fov_deg: float) -> Array:
    """(2, pixels): longitude and latitude, from a row of a `Fix`'s numbers for each pixel.

    With a positive field of view, sample 0 is left of the track.
    """
    latitude_deg, longitude_deg, height_m, heading_deg = fixes.T
    right_m = height_m * np.tan(np.radians(fov_deg) / 2) * ((2 * sample + 1) / samples - 1)
    heading, latitude = np.radians(heading_deg), np.radians(latitude_deg)
    flattening = 1 - ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    east_radius = EQUATOR_M / np.sqrt(flattening) * np.cos(latitude)
    north_radius = EQUATOR_M * (1 - ECCENTRICITY_SQUARED) / flattening**1.5
    longitude = longitude_deg + np.degrees(right_m * np.cos(heading) / east_radius)
    north = np.degrees(-right_m * np.sin(heading) / north_radius)
    return np.stack([(longitude + 180) % 360 - 180, (latitude_deg + north).clip(-90, 90)])


def map_positions(on_map: Map, line: Array, sample: Array) -> Array:
    """(2, pixels): longitude and latitude, both NaN for a pixel that is off the Earth."""
    grid, places = MapGrid(on_map.crs, on_map.transform, {}), np.full((2, len(line)), np.nan)
    with np.errstate(all="ignore"):
        near = (np.abs(grid.to_map(line, sample)) < LARGEST_COORDINATE).all(0)
    places[:, near] = grid.lon_lat(line[near], sample[near])
    places[:, ~(np.abs(places[1]) <= 90)] = np.nan
    return places


def check_map(on_map: Map | None) -> None:
    """Refuse at the start what would fail at the first detection, or spoil a recorded header."""
    if on_map is None:
        return
    with gdal() as rasterio:
        try:
            grid_of_header({key: text[1:-1] for key, text in on_map.envi.items()})
        except (ValueError, rasterio.errors.RasterioError) as error:
            raise InputError("The map's `envi` fields are not those of an ENVI header.") from error
        if not on_map.crs:
            return
        try:  # not from_user_input, which would also open a file or an address
            code = on_map.crs.upper().removeprefix("EPSG:")
            is_code = code.isdecimal() and code != on_map.crs
            crs = rasterio.CRS.from_epsg(code) if is_code else rasterio.CRS.from_wkt(on_map.crs)
        except (ValueError, OverflowError):
            crs = None
    if not (crs and (crs.is_projected or crs.is_geographic)):
        raise InputError(f"The map's crs, {on_map.crs!r:.60}, is not a map's WKT or EPSG:n.")
    map_positions(on_map, np.zeros(1), np.zeros(1))  # loads PROJ before any line waits for it
