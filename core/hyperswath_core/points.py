"""The coarse points and regions that stand in for labels."""

import csv
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hyperswath_core.arrays import Array
from hyperswath_core.column_roles import ROLES
from hyperswath_core.envi import header_of
from hyperswath_core.errors import InputError
from hyperswath_core.geo import WGS84, named_crs
from hyperswath_core.marks import Mark, Reading, name_key, tidy_name
from hyperswath_core.masks import PICTURE_SUFFIXES, read_mask
from hyperswath_core.open_scene import TIFF_SUFFIXES
from hyperswath_core.placing import Placed, errors_px, place, swapped
from hyperswath_core.point_features import LARGEST_FILE, read_geojson, read_kml
from hyperswath_core.point_tables import read_table
from hyperswath_core.scene import Scene

log = logging.getLogger(__name__)

DEFAULT_CLASS = "target"
RASTER_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, ".hdr", ".mat", ".npy")
OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".shp", ".gpkg", ".gpx", ".jpg", ".jpeg")
LISTED = 5  # marks named in a message


@dataclass(frozen=True, eq=False)
class Point:
    """A target lies near this pixel or, given a `region`, somewhere in that."""

    line: int
    sample: int
    label: str = DEFAULT_CLASS
    scene: str = ""  # the scene's path or name, needed where there are several
    error_px: float = 0.0  # up to two pixels are always allowed for
    region: Array | None = None  # a mask, with its first pixel at line, sample


def read_points(
    path: Path,
    scenes: Sequence[Scene] = (),
    *,
    classes: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    crs: str = "",
    error: float = 0.0,
) -> list[Point]:
    """The labels of a CSV, GeoJSON, KML or mask file that lie in the scenes.

    `columns` names the column for a role, `crs` is an EPSG code or "pixel", and `error` is for
    marks that state none. Without scenes, only points in pixels can be read.
    """
    if unknown := set(columns or {}) - set(ROLES):
        raise InputError(f"A column can be the {', '.join(ROLES)}; not {unknown.pop()!r}.")
    crs = "pixel" if crs.lower() == "pixel" else crs and named_crs(crs)
    try:
        readings = (_named(_in_crs(r, crs), classes) for r in _readings(path, columns or {}))
        if not scenes:
            return _unplaced(next(readings))
        reading, placed = _first_that_fits(readings, scenes)
        points = list(map(_point, placed, errors_px(reading, placed, error)))
        if absent := [c for c in classes if name_key(c) not in {name_key(p.label) for p in points}]:
            raise InputError(f"no point of the class {absent[0]!r} lies in a scene.")
    except (InputError, csv.Error) as fault:
        raise InputError(str(fault) if path.name in str(fault) else f"{path}: {fault}") from fault
    counts = ", ".join(f"{n} {label}" for label, n in Counter(p.label for p in points).items())
    log.info("From %s, by %s: %s.", path.name, _described(reading), counts)
    if reading.rounding_m and max(point.error_px for point in points) > 2 + error:
        log.info("Positions are allowed to be %.0f pixels off.", max(p.error_px for p in points))
    order = [name_key(name) for name in classes]
    return sorted(points, key=lambda point: order.index(name_key(point.label)) if order else 0)


def _readings(path: Path, columns: Mapping[str, str]) -> Iterable[Reading]:
    suffix = path.suffix.lower()
    if suffix in RASTER_SUFFIXES or ".mat:" in path.name.lower():
        return read_mask(path)
    if suffix in OTHER_SUFFIXES:
        raise InputError("save it as CSV, GeoJSON or KML, or a mask as PNG or GeoTIFF.")
    size = path.stat().st_size
    if suffix not in (".csv", ".tsv", ".txt", ".geojson", ".json", ".kml", ".kmz") and header_of(
        path
    ):
        return read_mask(path)
    if size > LARGEST_FILE:
        raise InputError(f"a file of points may have at most {LARGEST_FILE >> 20} MB.")
    if suffix in (".geojson", ".json"):
        return [read_geojson(path, columns)]
    return [read_kml(path, columns)] if suffix in (".kml", ".kmz") else read_table(path, columns)


def _in_crs(reading: Reading, crs: str) -> Reading:
    """A stated system applies to all but columns that name another."""
    if not crs or reading.system == "pixel" or (reading.system == "degrees" and not reading.crs):
        return reading
    return (
        replace(reading, system="pixel")
        if crs == "pixel"
        else replace(reading, system="map", crs=crs)
    )


def _named(reading: Reading, classes: Sequence[str]) -> Reading:
    """With one spelling for each class, and only the classes asked for."""
    marks = reading.marks
    if any(mark.label for mark in marks) and (bare := [m for m in marks if not m.label]):
        if not classes:
            raise InputError(f"{bare[0].where} has no class, though others have.")
        log.warning("Left out, with no class: %s.", _listed(bare))
    labels = [tidy_name(mark.label) or DEFAULT_CLASS for mark in marks]
    spelling = {name_key(label): label for label in reversed(labels)}
    wanted = {name_key(name): name for name in classes}
    if marks and (absent := [name for key, name in wanted.items() if key not in spelling]):
        found = ", ".join(sorted(spelling.values())[:30])
        raise InputError(f"it has no class {absent[0]!r}, only {found}.")
    keyed = zip(marks, map(name_key, labels), strict=True)
    kept = [replace(m, label=spelling[key]) for m, key in keyed if not wanted or key in wanted]
    return replace(reading, marks=kept)


def _first_that_fits(
    readings: Iterable[Reading], scenes: Sequence[Scene]
) -> tuple[Reading, list[Placed]]:
    tried, hint = [], ""
    for reading in filter(lambda reading: reading.marks, readings):
        placed = place(reading, scenes)
        inside = {id(found.mark) for found in placed}
        outside = [mark for mark in reading.marks if id(mark) not in inside]
        others = place(swapped(reading), scenes) if outside and not reading.mask_size else []
        if (turned := len({id(found.mark) for found in others})) > len(inside):
            hint = (
                f" The axes look swapped: with {reading.source} exchanged, {turned} would lie in."
            )
        if placed:
            if outside:
                report = (
                    f"{len(outside)} of {len(reading.marks)} points lie outside the "
                    f"scene{'s' * (len(scenes) > 1)}: {_listed(outside)}.{hint}"
                )
                if turned == len(reading.marks):  # then those inside are in the wrong places too
                    raise InputError(report)
                log.warning("%s", report)
            return reading, placed
        tried.append(reading)
    if not tried:
        raise InputError("it holds no points.")
    raise InputError(_why_none_fit(tried[0], scenes) + hint)


def _why_none_fit(reading: Reading, scenes: Sequence[Scene]) -> str:
    first, scene = reading.marks[0], scenes[0]
    extent = f"{scene.path} has {scene.cube.shape[0]} lines of {scene.cube.shape[1]} samples"
    if reading.mask_size:
        return "the mask is {} x {} and fits no scene by size or map; {}.".format(
            *reading.mask_size, extent
        )
    if reading.system != "pixel":
        if scene.grid is None or (reading.system == "degrees" and not scene.grid.crs):
            return (
                f"by {_described(reading)} its points are on the ground, and {scene.path} has no "
                "map. Give --locations, or points as line and sample."
            )
        extent += f", on {scene.grid}"
        extent += "; --crs names the points' system" * (reading.system == "map")
    x, y = first.rings[0][0]
    return (
        f"every point lies outside the scene. By {_described(reading)}, {first.where} is at "
        f"{x:.10g}, {y:.10g}{f' in {first.scene!r}' * bool(first.scene)}; {extent}."
    )


def _unplaced(reading: Reading) -> list[Point]:
    if not reading.marks or reading.system != "pixel" or len(reading.marks[0].rings[0]) > 1:
        raise InputError("it holds no points in pixels, and others need their scene.")
    return [
        Point(int(y + 0.5), int(x + 0.5), mark.label, mark.scene, mark.error or 0.0)
        for mark in reading.marks
        for x, y in mark.rings[0]
    ]


def _point(found: Placed, error: float) -> Point:
    line, sample = found.corner.tolist()
    return Point(line, sample, found.mark.label, str(found.scene.path), error, found.area)


def _described(reading: Reading) -> str:
    if reading.mask_size:
        return "its pixels" if reading.system == "pixel" else "its map"
    unit = {"pixel": "pixels", "map": "map units", "degrees": "degrees"}[reading.system]
    return f"{reading.source} in {'degrees' if reading.crs == WGS84 else unit}"


def _listed(marks: Sequence[Mark]) -> str:
    return ", ".join(mark.where for mark in marks[:LISTED]) + " and more" * (len(marks) > LISTED)
