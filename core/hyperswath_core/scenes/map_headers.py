"""Reading a scene's map (its georeferencing) from an ENVI header or a GDAL raster."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hyperswath_core.geo.gdal import gdal
from hyperswath_core.geo.grid import MapGrid
from hyperswath_core.scenes.envi_header import read_fields

log = logging.getLogger(__name__)

MAP_FIELDS = ("map info", "projection info", "coordinate system string")


def grid_of_header(fields: Mapping[str, str]) -> MapGrid | None:
    """Return the grid that an ENVI header states, or None.

    GDAL does the parsing, from an in-memory dummy raster whose header has the same map fields.
    """
    stated = {key: f"{{{fields[key]}}}" for key in MAP_FIELDS if key in fields}
    if "map info" not in stated:
        return None
    stated["map info"] = _standard_map_info(fields["map info"])
    if re.search("foot_us|survey.foot", fields.get("coordinate system string", ""), re.I):
        # GDAL would read `Feet` as international feet, which moves the scene by several feet.
        stated["map info"] = stated["map info"].replace("units=Feet", "units=US Feet")
    text = "ENVI\nsamples = 2\nlines = 1\nbands = 1\ndata type = 1\n"
    with gdal() as rasterio, rasterio.MemoryFile(b"\0\0", filename="map.img") as data:
        text += "".join(f"{key} = {value}\n" for key, value in stated.items())
        folder = data.name.split("/")[2]
        with (
            rasterio.MemoryFile(text.encode(), dirname=folder, filename="map.hdr"),
            data.open(driver="ENVI") as source,
        ):
            return _grid(source, stated)


def grid_of_raster(source: Any) -> MapGrid | None:
    """Return the grid of an open rasterio dataset, or None.

    To get the grid's ENVI header fields, GDAL writes a dummy ENVI raster with the same map.
    """
    if (grid := _grid(source, {})) is None:
        return None
    layout = {"width": 2, "height": 1, "count": 1, "dtype": "uint8"}
    with gdal() as rasterio, TemporaryDirectory() as folder:
        georeference = {"crs": source.crs, "transform": source.transform}
        rasterio.open(Path(folder, "map.img"), "w", "ENVI", **layout, **georeference).close()
        envi_grid = grid_of_header(read_fields(Path(folder, "map.hdr")))
    if envi_grid and np.allclose(envi_grid.transform, grid.transform, 1e-9, 1e-12):
        return MapGrid(grid.crs, grid.transform, envi_grid.envi_fields)
    log.warning(
        "An ENVI header cannot state the skewed grid of %s, so its scores will have no map info. "
        "Detections still have their coordinates.",
        source.name,
    )
    return grid


def _grid(source: Any, envi_fields: dict[str, str]) -> MapGrid | None:
    crs, transform = source.crs, source.transform
    if transform.is_identity or transform.is_degenerate:
        return None
    on_earth = crs and (crs.is_projected or crs.is_geographic)
    return MapGrid(crs.wkt if on_earth else "", tuple(transform)[:6], envi_fields)


def _standard_map_info(text: str) -> str:
    """Rewrite a `map info` field in the standard form, so that GDAL reads it correctly.

    Resonon writes a UTM latitude band (`15, T`) in place of the hemisphere, and `rotation  10` with
    no `=`. GDAL would assume the northern hemisphere and no rotation.
    """
    items = [
        re.sub(r"^(units|rotation)[\s=]+", lambda m: f"{m[1].lower()}=", item.strip(), flags=re.I)
        for item in text.split(",")
    ]
    if items[0].upper() == "UTM" and len(items) > 8 and len(letter := items[8].upper()) == 1:
        # S means either the latitude band from 32 to 40 degrees north, or south. The northing
        # decides which.
        south = letter < "N" or (letter == "S" and not 3.5e6 < float(items[4]) < 4.5e6)
        items[8] = "South" if south else "North"
    return "{" + ", ".join(items) + "}"
