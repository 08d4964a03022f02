"""Reading the approximate points and regions that training uses in place of pixel labels.

A file is read into marks (points and polygons in the file's own coordinates). Each mark that lies
in a scene then becomes a `Point`, in that scene's pixels.
"""

import csv
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError, NoSuchClassError, UnknownSceneError
from hyperswath_core.geo.earth import WGS84, named_crs
from hyperswath_core.labels.column_roles import ROLES
from hyperswath_core.labels.geojson_kml import LARGEST_FILE, read_geojson, read_kml
from hyperswath_core.labels.gis_files import GIS_FORMATS, read_gis_file
from hyperswath_core.labels.marks import GivenMarks, Mark, MarkSet, name_key, tidy_name
from hyperswath_core.labels.masks import PICTURE_SUFFIXES, read_mask
from hyperswath_core.labels.placing import PlacedMark, errors_px, place, swapped
from hyperswath_core.labels.point_tables import read_table
from hyperswath_core.scenes.envi import header_of
from hyperswath_core.scenes.raster_files import TIFF_SUFFIXES
from hyperswath_core.scenes.scene import Scene

log = logging.getLogger(__name__)

DEFAULT_CLASS = "target"
RASTER_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, ".hdr", ".mat", ".npy")
UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".jpg", ".jpeg")
MAX_MARKS_LISTED = 5  # a message names at most this many marks


@dataclass(frozen=True, eq=False)
class Point:
    """A label saying that a target lies near this pixel, or somewhere inside `region` if given."""

    line: int
    sample: int
    label: str = DEFAULT_CLASS
    scene: str = ""  # the scene's path or name, needed where there are several
    error_px: float = 0.0  # how far off the point may be; two pixels are always allowed for
    region: Array | None = None  # a mask, with its first pixel at line, sample


PointSource = Path | GivenMarks


def read_points(
    sources: PointSource | Sequence[PointSource],
    scenes: Sequence[Scene],
    *,
    classes: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    crs: str = "",
    error: float = 0.0,
) -> list[Point]:
    """Read one or more tables, vector files or masks, and return their labels in the scenes.

    `classes` selects classes and sets their order. `columns` maps a role, such as "lat", to a
    column's name. `crs` is an EPSG code or "pixel". `error` is the position error of marks that
    state none. With one source for each scene, pixel positions that name no scene go by order.
    """
    if unknown := set(columns or {}) - set(ROLES):
        raise InputError(f"A column can be the {', '.join(ROLES)}; not {unknown.pop()!r}.")
    crs = "pixel" if crs.lower() == "pixel" else crs and named_crs(crs)
    sources = sources if isinstance(sources, Sequence) else [sources]
    alone, groups = len(sources) == 1, []
    read = partial(
        _read_source, classes=classes, alone=alone, columns=columns or {}, crs=crs, error=error
    )
    for number, source in enumerate(sources):
        try:
            groups.append(read(source, scenes))
        except UnknownSceneError:
            if len(sources) != len(scenes):
                raise
            log.info("By their order, %s is taken to mark %s.", source.name, scenes[number].path)
            groups.append(read(source, [scenes[number]]))
        except NoSuchClassError as fault:
            if alone:
                raise
            log.warning("Left out %s", fault)
    points = _merged(groups)
    if absent := [c for c in classes if name_key(c) not in {name_key(p.label) for p in points}]:
        names = ", ".join(map(_full_name, sources))
        raise InputError(f"{names}: no point of the class {absent[0]!r} lies in a scene.")
    order = [name_key(name) for name in classes]
    return sorted(points, key=lambda point: order.index(name_key(point.label)) if order else 0)


def _read_source(
    source: PointSource,
    scenes: Sequence[Scene],
    classes: Sequence[str],
    alone: bool,
    columns: Mapping[str, str],
    crs: str,
    error: float,
) -> list[Point]:
    try:
        read = read_mark_sets(source, columns) if isinstance(source, Path) else source.mark_sets
        mark_sets = (_select_classes(_apply_crs(each, crs), classes, alone) for each in read)
        mark_set, placed = _first_that_fits(mark_sets, scenes)
        points = list(map(_point, placed, errors_px(mark_set, placed, error)))
    except (InputError, csv.Error) as fault:
        kind = type(fault) if isinstance(fault, InputError) else InputError
        is_named = isinstance(source, Path) and source.name in str(fault)
        raise kind(str(fault) if is_named else f"{_full_name(source)}: {fault}") from fault
    counts = ", ".join(f"{n} {label}" for label, n in Counter(p.label for p in points).items())
    log.info("From %s, by %s: %s.", source.name, _describe_axes(mark_set), counts)
    if mark_set.rounding_m and max(point.error_px for point in points) > 2 + error:
        log.info("Positions are allowed to be %.0f pixels off.", max(p.error_px for p in points))
    return points


def _full_name(source: PointSource) -> str:
    return str(source) if isinstance(source, Path) else source.name


def _merged(groups: Sequence[list[Point]]) -> list[Point]:
    """Join several sources' points, with one spelling for each class.

    A point that an earlier source has too is left out, or its target would count twice.
    """

    def identity(point: Point) -> tuple[object, ...]:
        region = None if point.region is None else (point.region.shape, point.region.tobytes())
        return point.scene, point.line, point.sample, name_key(point.label), region

    spelling: dict[str, str] = {}
    points: list[Point] = []
    for group in groups:
        earlier = set(map(identity, points))
        for point in (point for point in group if identity(point) not in earlier):
            label = spelling.setdefault(name_key(point.label), point.label)
            points.append(replace(point, label=label))
    if repeats := sum(map(len, groups)) - len(points):
        log.info("Points that are given twice count once: %d.", repeats)
    return points


def read_mark_sets(path: Path, columns: Mapping[str, str]) -> Iterable[MarkSet]:
    suffix = path.suffix.lower()
    if suffix in RASTER_SUFFIXES or ".mat:" in path.name.lower():
        return read_mask(path)
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError("save it as CSV, GeoJSON or KML, or a mask as PNG or GeoTIFF.")
    size = path.stat().st_size
    if suffix in GIS_FORMATS:
        return [read_gis_file(path, columns)]
    if suffix not in (".csv", ".tsv", ".txt", ".geojson", ".json", ".kml", ".kmz") and header_of(
        path
    ):
        return read_mask(path)
    if size > LARGEST_FILE:
        raise InputError(f"a file of points may have at most {LARGEST_FILE >> 20} MB.")
    if suffix in (".geojson", ".json"):
        return [read_geojson(path, columns)]
    return [read_kml(path, columns)] if suffix in (".kml", ".kmz") else read_table(path, columns)


def _apply_crs(mark_set: MarkSet, crs: str) -> MarkSet:
    """Apply the user's `crs`, unless the marks are known to be pixels or columns of degrees."""
    if not crs or mark_set.system == "pixel" or (mark_set.system == "degrees" and not mark_set.crs):
        return mark_set
    return (
        replace(mark_set, system="pixel")
        if crs == "pixel"
        else replace(mark_set, system="map", crs=crs)
    )


def _select_classes(mark_set: MarkSet, classes: Sequence[str], alone: bool) -> MarkSet:
    """Keep only the classes asked for, and use one spelling for each class.

    A source that is read `alone` must have all those classes, and any other at least one.
    """
    marks = mark_set.marks
    if any(mark.label for mark in marks) and (unlabelled := [m for m in marks if not m.label]):
        if not classes:
            raise InputError(f"{unlabelled[0].where} has no class, though others have.")
        log.warning("Left out, with no class: %s.", _list_marks(unlabelled))
    labels = [tidy_name(mark.label) or DEFAULT_CLASS for mark in marks]
    spelling = {name_key(label): label for label in reversed(labels)}
    wanted = {name_key(name): name for name in classes}
    absent = [name for key, name in wanted.items() if key not in spelling]
    if marks and absent and (alone or len(absent) == len(wanted)):
        found = ", ".join(sorted(spelling.values())[:30])
        raise NoSuchClassError(f"it has no class {absent[0]!r}, only {found}.")
    keyed = zip(marks, map(name_key, labels), strict=True)
    kept = [replace(m, label=spelling[key]) for m, key in keyed if not wanted or key in wanted]
    return replace(mark_set, marks=kept)


def _first_that_fits(
    mark_sets: Iterable[MarkSet], scenes: Sequence[Scene]
) -> tuple[MarkSet, list[PlacedMark]]:
    """Return the first mark set that has a mark in a scene, and its placed marks.

    Warn of marks that lie outside. Raise InputError if no set fits, or if swapping x and y would
    bring every mark inside.
    """
    tried, hint = [], ""
    for mark_set in filter(lambda mark_set: mark_set.marks, mark_sets):
        placed = place(mark_set, scenes)
        inside = {id(found.mark) for found in placed}
        outside = [mark for mark in mark_set.marks if id(mark) not in inside]
        placed_swapped = (
            place(swapped(mark_set), scenes) if outside and not mark_set.mask_size else []
        )
        if (inside_if_swapped := len({id(found.mark) for found in placed_swapped})) > len(inside):
            hint = (
                f" The axes look swapped: with {mark_set.source} exchanged, "
                f"{inside_if_swapped} would lie in."
            )
        if placed:
            if outside:
                report = (
                    f"{len(outside)} of {len(mark_set.marks)} points lie outside the "
                    f"scene{'s' * (len(scenes) > 1)}: {_list_marks(outside)}.{hint}"
                )
                # The axes are swapped, so even the marks inside are misplaced.
                if inside_if_swapped == len(mark_set.marks):
                    raise InputError(report)
                log.warning("%s", report)
            return mark_set, placed
        tried.append(mark_set)
    if not tried:
        raise InputError("it holds no points.")
    raise InputError(_why_none_fit(tried[0], scenes) + hint)


def _why_none_fit(mark_set: MarkSet, scenes: Sequence[Scene]) -> str:
    first, scene = mark_set.marks[0], scenes[0]
    extent = f"{scene.path} has {scene.cube.shape[0]} lines of {scene.cube.shape[1]} samples"
    if mark_set.mask_size:
        return "the mask is {} x {} and fits no scene by size or map; {}.".format(
            *mark_set.mask_size, extent
        )
    if mark_set.system != "pixel":
        if scene.grid is None or (mark_set.system == "degrees" and not scene.grid.crs):
            return (
                f"by {_describe_axes(mark_set)} its points are on the ground, and {scene.path} "
                "has no map. Give --locations, or points as line and sample."
            )
        extent += f", on {scene.grid}"
        extent += "; --crs names the points' system" * (mark_set.system == "map")
    x, y = first.rings[0][0]
    return (
        f"every point lies outside the scene. By {_describe_axes(mark_set)}, {first.where} is at "
        f"{x:.10g}, {y:.10g}{f' in {first.scene!r}' * bool(first.scene)}; {extent}."
    )


def _point(found: PlacedMark, error: float) -> Point:
    line, sample = found.corner.tolist()
    return Point(line, sample, found.mark.label, str(found.scene.path), error, found.area)


def _describe_axes(mark_set: MarkSet) -> str:
    if mark_set.mask_size:
        return "its pixels" if mark_set.system == "pixel" else "its map"
    unit = {"pixel": "pixels", "map": "map units", "degrees": "degrees"}[mark_set.system]
    return f"{mark_set.source} in {'degrees' if mark_set.crs == WGS84 else unit}"


def _list_marks(marks: Sequence[Mark]) -> str:
    return ", ".join(mark.where for mark in marks[:MAX_MARKS_LISTED]) + " and more" * (
        len(marks) > MAX_MARKS_LISTED
    )
