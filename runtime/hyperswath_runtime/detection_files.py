"""Detections as CSV and GeoJSON."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.files import atomic_path
from hyperswath_core.geo import Grid
from hyperswath_core.tiling import spans

Columns = dict[str, Array]  # one value for each detection
Names = Mapping[str, Sequence[str]]  # for each column that holds numbers in place of names
PLACE = ("longitude", "latitude")
ROWS_AT_ONCE = 20_000


def columns_of(detections: Array, grid: Grid | None) -> Columns:
    """Their fields and, for a scene on Earth, their places; NaN where one is not known."""
    columns = {name: detections[name] for name in detections.dtype.names or ()}
    if grid and grid.crs:
        columns |= zip(PLACE, grid.lon_lat(detections["line"], detections["sample"]), strict=True)
    return columns


def of_all_scenes(scenes: Sequence[Columns]) -> Columns:
    """One table, with each scene's number in `scene`. It has places if any of them has."""
    counts = [len(columns["peak"]) for columns in scenes]
    return {"scene": np.repeat(np.arange(len(scenes)), counts)} | {
        name: np.concatenate(
            [own.get(name, np.full(n, np.nan)) for own, n in zip(scenes, counts, strict=True)]
        )
        for name in max(scenes, key=len)
    }


def write_detections(folder: Path, columns: Columns, names: Names) -> None:
    """Write `detections.csv`, strongest first, and with places `detections.geojson`."""
    ties = [columns[name] for name in ("class", "sample", "line", "scene") if name in columns]
    order = np.lexsort([*ties, -columns["peak"]])
    as_cells = {key: list(map(as_text, values)) for key, values in names.items()}
    with (
        atomic_path(folder / "detections.csv") as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(columns)
        for block in _blocks(columns, order, as_cells):
            table.writerows(zip(*block.values(), strict=True))
    if PLACE[0] in columns:
        _write_geojson(folder / "detections.geojson", _blocks(columns, order, names))
    else:
        (folder / "detections.geojson").unlink(missing_ok=True)  # it would pass for this run's


def as_text(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def _blocks(columns: Columns, order: Array, names: Names) -> Iterator[dict[str, list[Any]]]:
    """The values as they are written, some rows at a time."""
    lookups = {key: np.array(values, object) for key, values in names.items()}

    def written(key: str, values: Array) -> list[Any]:
        if key in lookups:
            values = lookups[key][values]
        elif values.dtype.kind == "f":
            values = values.astype(float).round(8 if key in PLACE else 4)
            values = np.where(np.isnan(values), np.array(None), values)
        return list(values.tolist())

    for span in spans(len(order), ROWS_AT_ONCE):
        yield {key: written(key, values[order[span]]) for key, values in columns.items()}


def _write_geojson(path: Path, blocks: Iterator[dict[str, list[Any]]]) -> None:
    """One RFC 7946 point per row; no geometry where the place is unknown."""
    encode = msgspec.json.Encoder().encode
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(b'{"type": "FeatureCollection", "features": [')
        for index, block in enumerate(blocks):
            places = zip(*(block.pop(key) for key in PLACE), strict=True)
            features = (
                {
                    "type": "Feature",
                    "geometry": None if None in place else {"type": "Point", "coordinates": place},
                    "properties": dict(zip(block, row, strict=True)),
                }
                for place, row in zip(places, zip(*block.values(), strict=True), strict=True)
            )
            file.write(b"," * bool(index) + b"\n" + b",\n".join(map(encode, features)))
        file.write(b"\n]}\n")
