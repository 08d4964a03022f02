"""Detections as CSV and GeoJSON."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import starmap
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from hyperswath_core.arrays import spans
from hyperswath_core.files import atomic_path
from hyperswath_runtime.detections.record import (
    FIELDS,
    PLACE,
    UNPACKED_AT_ONCE,
    Detection,
    Detections,
)

STEM = "detections"
RECORD_FILE = "adaptation.jsonl"  # the state and thresholds that each line was scored with
GEOJSON_HEAD, GEOJSON_TAIL = b'{"type": "FeatureCollection", "features": [', b"\n]}\n"
_ATTRIBUTES = dict(zip(FIELDS, Detection.__struct_fields__, strict=True))
_Point = msgspec.defstruct("Point", ["coordinates"], tag=True, gc=False)
_Feature = msgspec.defstruct("Feature", ["geometry", "properties"], tag=True, gc=False)


def write_detections(
    folder: Path, detections: Detections, stem: str = STEM, scenes: Sequence[str] | None = None
) -> None:
    """Write the detections as a CSV file, and as GeoJSON too if they have ground positions.

    For a list that covers several scenes, `scenes` names the scene of each detection.
    """
    detections, fields = detections.rounded(), detections.fields
    with (
        atomic_path(folder / f"{stem}.csv") as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(fields if scenes is None else ("scene", *fields))
        table.writerows(csv_rows(detections, fields, scenes))
    if not detections.on_earth:
        # A file left by an earlier run would be mistaken for this run's.
        (folder / f"{stem}.geojson").unlink(missing_ok=True)
        return
    with atomic_path(folder / f"{stem}.geojson") as scratch, scratch.open("wb") as geojson:
        geojson.write(GEOJSON_HEAD)
        for span in spans(len(detections), UNPACKED_AT_ONCE):
            features = geojson_features(detections[span], fields, scenes and scenes[span])
            geojson.write((b",\n" if span.start else b"\n") + features)
        geojson.write(GEOJSON_TAIL)


def csv_rows(
    detections: Detections, fields: Sequence[str] = FIELDS, scenes: Sequence[str] | None = None
) -> Iterator[tuple[Any, ...]]:
    """Return one row for each detection, with its names made safe to open in a spreadsheet."""
    safe = replace(detections, classes=list(map(_escape_formula, detections.classes)))
    return _field_rows(safe, fields, scenes and map(_escape_formula, scenes))


def geojson_features(
    detections: Detections, fields: Sequence[str] = FIELDS, scenes: Sequence[str] | None = None
) -> bytes:
    """Encode the detections as RFC 7946 point features, separated by commas.

    A detection whose position is unknown has a null geometry.
    """
    records, others = list(detections), tuple(name for name in fields if name not in PLACE)
    points = (None if None in place else _Point(place) for place in _field_rows(records, PLACE))
    properties_type = _properties_type(("scene", *others) if scenes else others)
    properties = starmap(properties_type, _field_rows(records, others, scenes))
    return b",\n".join(map(msgspec.json.encode, map(_Feature, points, properties)))


def _field_rows(
    detections: Iterable[Detection], fields: Sequence[str], scenes: Iterable[str] | None = None
) -> Iterator[tuple[Any, ...]]:
    rows = map(attrgetter(*(_ATTRIBUTES[name] for name in fields)), detections)
    return ((scene, *row) for scene, row in zip(scenes, rows, strict=True)) if scenes else rows


def _escape_formula(name: str) -> str:
    """Escape a name that a spreadsheet would otherwise treat as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


@cache
def _properties_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Properties", names, gc=False)
