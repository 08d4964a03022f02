"""Detections as CSV and GeoJSON."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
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
Lists = dict[str, list[Any]]
STEM = "detections"
PLACE = ("longitude", "latitude")
DECIMALS = {"peak": 4, "longitude": 8, "latitude": 8}
GEOJSON_HEAD, GEOJSON_TAIL = b'{"type": "FeatureCollection", "features": [', b"\n]}\n"
ROWS_AT_ONCE = 20_000
_Point = msgspec.defstruct("Point", ["coordinates"], tag=True, gc=False)
_Feature = msgspec.defstruct("Feature", ["geometry", "properties"], tag=True, gc=False)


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


def write_detections(folder: Path, columns: Columns, names: Names, stem: str = STEM) -> None:
    """Write them strongest first as CSV and, with places, as GeoJSON."""
    ties = [columns[name] for name in ("class", "sample", "line", "scene") if name in columns]
    order = np.lexsort([*ties, -columns["peak"]])
    as_cells = {key: list(map(as_text, values)) for key, values in names.items()}
    with (
        atomic_path(folder / f"{stem}.csv") as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(columns)
        for block in _blocks(columns, order, as_cells):
            table.writerows(zip(*block.values(), strict=True))
    if PLACE[0] in columns:
        _write_geojson(folder / f"{stem}.geojson", _blocks(columns, order, names))
    else:
        (folder / f"{stem}.geojson").unlink(missing_ok=True)  # it would pass for this run's


def as_text(name: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def as_lists(columns: Columns, names: Names) -> Lists:
    """The values as they are written: named, rounded, and None where not known."""
    lists = {}
    for key, values in columns.items():
        if key in names:
            values = np.array(names[key], object)[values]
        elif key in DECIMALS:
            values = values.astype(float).round(DECIMALS[key])
            values = np.where(np.isnan(values), np.array(None), values)
        lists[key] = values.tolist()
    return lists


def as_features(lists: Lists) -> bytes:
    """RFC 7946 points with commas between them; no geometry where the place is unknown."""
    places = zip(*(lists[key] for key in PLACE), strict=True)
    points = (None if None in place else _Point(place) for place in places)
    keys = tuple(key for key in lists if key not in PLACE)
    rows = map(_properties(keys), *(lists[key] for key in keys))
    return b",\n".join(map(msgspec.json.encode, map(_Feature, points, rows)))


@cache
def _properties(keys: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Properties", keys, gc=False)


def _blocks(columns: Columns, order: Array, names: Names) -> Iterator[Lists]:
    for span in spans(len(order), ROWS_AT_ONCE):
        yield as_lists({key: values[order[span]] for key, values in columns.items()}, names)


def _write_geojson(path: Path, blocks: Iterator[Lists]) -> None:
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(GEOJSON_HEAD)
        for index, block in enumerate(blocks):
            file.write((b",\n" if index else b"\n") + as_features(block))
        file.write(GEOJSON_TAIL)
