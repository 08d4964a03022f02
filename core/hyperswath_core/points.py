"""The coarse points that stand in for labels."""

import csv
from dataclasses import dataclass
from pathlib import Path

from hyperswath_core.errors import InputError

DEFAULT_CLASS = "target"


@dataclass(frozen=True)
class Point:
    line: int
    sample: int
    label: str = DEFAULT_CLASS
    scene: str = ""  # the scene's file name, with or without its extension


def read_points(path: Path) -> list[Point]:
    """A CSV file with `line` and `sample`, counted from 0, and optional `class` and `scene`."""
    rows = csv.reader(path.read_text("utf-8-sig", "replace").splitlines())
    names = [name.strip().lower() for name in next(rows, [])]
    if not {"line", "sample"} <= set(names):
        raise InputError(f"{path} needs the columns line and sample in its first row.")
    points = []
    for cells in rows:
        row = dict(zip(names, map(str.strip, cells), strict=False))
        if not any(row.values()):
            continue
        try:
            line, sample = round(float(row["line"])), round(float(row["sample"]))
        except (KeyError, ValueError, OverflowError):
            raise InputError(f"{path}, row {rows.line_num}: {cells} is not a position.") from None
        points.append(Point(line, sample, row.get("class") or DEFAULT_CLASS, row.get("scene", "")))
    if not points:
        raise InputError(f"{path} holds no points.")
    return points
