"""Finding where a stream's pixels are on the Earth.

A position comes from the line's fix (the camera's position and heading), or from the stream's map
if its lines are already on one.
"""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import is_on_earth
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.geo.grid import MapGrid
from hyperswath_core.geo.navigation import ground_positions
from hyperswath_core.scenes.map_headers import grid_of_header
from hyperswath_runtime.stream.protocol.wire import Fix, Map, Start

LARGEST_COORDINATE = 1e9  # off any map of the Earth; PROJ can be slow over a far larger one
NO_FIX = (np.nan,) * len(Fix.__struct_fields__)


def prepare_places(start: Start) -> None:
    """Check a new stream's map, and load what is needed to compute positions.

    Raises InputError for a map that would fail at the first detection, or would spoil a recorded
    header.
    """
    if on_map := start.map:
        with gdal() as rasterio:
            try:
                grid_of_header({key: text[1:-1] for key, text in on_map.envi.items()})
            except (ValueError, rasterio.errors.RasterioError) as error:
                message = "The map's `envi` fields are not those of an ENVI header."
                raise InputError(message) from error
        if on_map.crs and not is_on_earth(on_map.crs):
            raise InputError(f"The map's crs, {on_map.crs!r:.60}, is not a map's WKT or EPSG:n.")
    # This loads pyproj now, so that no line has to wait for it.
    stream_positions(start, np.zeros(1), np.zeros(1), np.zeros((1, len(NO_FIX))))


def stream_positions(start: Start, line: Array, sample: Array, fixes: Array) -> Array:
    """Return the pixels' longitudes and latitudes, with the shape (2, pixels).

    Each pixel is located by its row of `fixes`, or failing that by the map. Both values are NaN
    where neither gives a position.
    """
    places = np.full((2, len(line)), np.nan)
    if start.map and start.map.crs:
        places = _map_positions(start.map, line, sample)
    if start.fov_deg:
        from_fixes = ground_positions(fixes, sample, start.samples, start.fov_deg)
        places = np.where(np.isnan(from_fixes), places, from_fixes)
    return places


def _map_positions(on_map: Map, line: Array, sample: Array) -> Array:
    grid, places = MapGrid(on_map.crs, on_map.transform, {}), np.full((2, len(line)), np.nan)
    with np.errstate(all="ignore"):
        in_range = (np.abs(grid.to_map(line, sample)) < LARGEST_COORDINATE).all(0)
    places[:, in_range] = grid.lon_lat(line[in_range], sample[in_range])
    places[:, ~(np.abs(places[1]) <= 90)] = np.nan
    return places
