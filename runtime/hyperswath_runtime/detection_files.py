"""Detections as CSV and GeoJSON."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.files import atomic_path
from hyperswath_core.geo import Grid
from hyperswath_core.tiling import spans

ROWS_AT_ONCE = 20_000


def write_detections(
    folder: Path, detections: Array, classes: Sequence[str], grid: Grid | None
) -> None:
    """Write `detections.csv`, strongest first, and for a scene on Earth `detections.geojson`."""
    grid = grid if grid and grid.crs else None
    columns = [*(detections.dtype.names or ()), *(["longitude", "latitude"] if grid else [])]
    with (
        atomic_path(folder / "detections.csv") as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(columns)
        for row in _rows(detections, classes, grid):
            table.writerow([as_text(row[0]), *row[1:]])
    if grid:
        rows = (dict(zip(columns, row, strict=True)) for row in _rows(detections, classes, grid))
        write_geojson(folder / "detections.geojson", rows)
    else:
        (folder / "detections.geojson").unlink(missing_ok=True)  # it would pass for this scene's


def _rows(
    detections: Array, classes: Sequence[str], grid: Grid | None
) -> Iterator[tuple[Any, ...]]:
    """Each detection's fields, class first; with a grid, its longitude and latitude or None too."""
    order = np.lexsort([*(detections[k] for k in ("class", "sample", "line")), -detections["peak"]])
    for span in spans(len(order), ROWS_AT_ONCE):
        found = detections[order[span]]
        columns = {name: found[name].tolist() for name in found.dtype.names or ()}
        columns["class"] = [classes[index] for index in columns["class"]]
        columns["peak"] = found["peak"].astype(float).round(4).tolist()
        degrees = grid.lon_lat(found["line"], found["sample"]) if grid else ()
        places = (
            [None if math.isnan(x) else x for x in axis.round(8).tolist()] for axis in degrees
        )
        yield from zip(*columns.values(), *places, strict=True)


def as_text(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def write_geojson(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """One RFC 7946 point per row, written as they come; no geometry where the place is unknown."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, row in enumerate(rows):
            properties = dict(row)
            place = [properties.pop("longitude"), properties.pop("latitude")]
            point = None if None in place else {"type": "Point", "coordinates": place}
            feature = {"type": "Feature", "geometry": point, "properties": properties}
            file.write(f"{',' * bool(index)}\n{json.dumps(feature)}")
        file.write("\n]}\n")
