"""Detections as CSV and GeoJSON."""

import csv
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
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
    names = detections.dtype.names or ()
    with ExitStack() as stack:

        def create(name: str) -> Any:
            scratch = stack.enter_context(atomic_path(folder / name))
            return stack.enter_context(scratch.open("w", encoding="utf-8", newline=""))

        table = csv.writer(create("detections.csv"))
        table.writerow([*names, "longitude", "latitude"] if grid else names)
        if grid:
            features = create("detections.geojson")
            features.write('{"type": "FeatureCollection", "features": [')
        for number, (row, place) in enumerate(_rows(detections, classes, grid)):
            table.writerow([_as_text(row[0]), *row[1:], *(place or ("", "") if grid else ())])
            if grid:
                feature = {
                    "type": "Feature",
                    "geometry": {"type": "Point", "coordinates": place} if place else None,
                    "properties": dict(zip(names, row, strict=True)),
                }
                features.write(f"{',' if number else ''}\n{json.dumps(feature)}")
        if grid:
            features.write("\n]}\n")
    if not grid:
        (folder / "detections.geojson").unlink(missing_ok=True)  # it would pass for this scene's


def _rows(
    detections: Array, classes: Sequence[str], grid: Grid | None
) -> Iterator[tuple[tuple[Any, ...], Sequence[float]]]:
    """Each detection's fields, class first, and its longitude and latitude where known."""
    order = np.lexsort([*(detections[k] for k in ("class", "sample", "line")), -detections["peak"]])
    for span in spans(len(order), ROWS_AT_ONCE):
        found = detections[order[span]]
        columns = {name: found[name].tolist() for name in found.dtype.names or ()}
        columns["class"] = [classes[index] for index in columns["class"]]
        columns["peak"] = found["peak"].astype(float).round(4).tolist()
        degrees = grid.lon_lat(found["line"], found["sample"]) if grid else [found["peak"] * np.nan]
        places = np.column_stack(degrees).round(8).tolist()
        for row, place in zip(zip(*columns.values(), strict=True), places, strict=True):
            yield row, () if math.isnan(place[0]) else place


def _as_text(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
