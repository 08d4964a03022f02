"""Detections, as rows of named values, for spreadsheets and maps."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hyperswath_core.files import atomic_path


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
