"""Detections as CSV and GeoJSON."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.files import atomic_path
from hyperswath_core.geo import MapGrid


def write_detections(
    folder: Path, detections: Array, classes: Sequence[str], grid: MapGrid | None
) -> None:
    """Write `detections.csv`, strongest first, and with a grid `detections.geojson`."""
    found = detections[
        np.lexsort([*(detections[k] for k in ("class", "sample", "line")), -detections["peak"]])
    ]
    columns = {name: found[name].tolist() for name in found.dtype.names or ()}
    columns["class"] = [classes[index] for index in columns["class"]]
    columns["peak"] = found["peak"].astype(float).round(4).tolist()
    geojson = folder / "detections.geojson"
    if grid is None:
        geojson.unlink(missing_ok=True)  # an earlier scene's would pass for this one's
    else:
        lon, lat = (x.round(8).tolist() for x in grid.lon_lat(found["line"], found["sample"]))
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": [x, y]},
                "properties": dict(zip(columns, row, strict=True)),
            }
            for x, y, *row in zip(lon, lat, *columns.values(), strict=True)
        ]
        with atomic_path(geojson) as scratch:
            scratch.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        columns |= {"longitude": lon, "latitude": lat}
    columns["class"] = list(map(_as_text, columns["class"]))
    with (
        atomic_path(folder / "detections.csv") as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def _as_text(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
