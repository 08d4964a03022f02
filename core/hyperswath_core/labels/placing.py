"""Placing marks (a file's labelled points and polygons) on the pixels of scenes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError, UnknownSceneError
from hyperswath_core.geo.earth import WGS84
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.labels.marks import Mark, MarkSet
from hyperswath_core.scenes.scene import Scene


@dataclass(frozen=True, eq=False)
class PlacedMark:
    mark: Mark
    scene: Scene
    corner: Array  # line and sample of a point, or of the top left of a polygon's bounding box
    area: Array | None  # a polygon's pixels, as a mask that starts at `corner`; None for a point


def scenes_named(name: str, scenes: Sequence[Scene]) -> list[Scene]:
    """Return the scenes whose paths best match `name`, ignoring case and extension.

    An empty name matches every scene.
    """
    if exact := [scene for scene in scenes if name in ("", str(scene.path))]:
        return exact
    wanted = PurePosixPath(name.replace("\\", "/").casefold())
    stems = {wanted.name, re.sub(r"\.[a-z]+$", "", wanted.name)}

    def likeness(scene: Scene) -> int:
        path = PurePosixPath(scene.path.absolute().as_posix().casefold())
        if not stems & {path.name, path.stem, re.sub(r"\.[a-z]+$", "", path.stem)}:
            return 0
        folders = zip(wanted.parts[-2::-1], path.parts[-2::-1], strict=False)
        return 1 + (path.name == wanted.name) + 2 * sum(a == b for a, b in folders)

    # Filter by prefix first: parsing paths is slow, and one file may name hundreds of scenes.
    prefixes = tuple(stems)
    ranks = {s: likeness(s) for s in scenes if s.path.name.casefold().startswith(prefixes)}
    best = max(ranks.values(), default=0)
    return [scene for scene, rank in ranks.items() if best and rank == best]


def place(mark_set: MarkSet, scenes: Sequence[Scene]) -> list[PlacedMark]:
    """Place the marks in the scenes, leaving out those that lie in none.

    A mark in ground coordinates is placed in every scene that covers it, unless it names its scene.
    """
    candidate_scenes = {
        name: scenes_named(name, scenes) for name in {mark.scene for mark in mark_set.marks}
    }
    if mark_set.system == "pixel":
        for name, found in candidate_scenes.items():
            candidate_scenes[name] = [
                scene for scene in found if _pixel_positions_apply(mark_set, scene)
            ]
            if len(candidate_scenes[name]) > 1:
                raise UnknownSceneError(
                    f"its pixels could be in any of {', '.join(str(s.path) for s in found)}. Say "
                    "which in a `scene` column, give one --points for each scene in their order, "
                    "or give the others with --background."
                )
    return [
        placed
        for scene in scenes
        for placed in _place_in_scene(
            mark_set, [m for m in mark_set.marks if scene in candidate_scenes[m.scene]], scene
        )
    ]


def swapped(mark_set: MarkSet) -> MarkSet:
    """Return the mark set with x and y exchanged."""
    marks = [replace(mark, rings=[ring[:, ::-1] for ring in mark.rings]) for mark in mark_set.marks]
    return replace(mark_set, marks=marks)


def errors_px(mark_set: MarkSet, placed: Sequence[PlacedMark], default: float) -> list[float]:
    """Return each mark's position error in pixels. `default` is used where a mark states none."""
    corners = {found.scene: found.corner for found in placed}
    pixel_sizes_m = {scene: scene.grid.pixel_m(*at) for scene, at in corners.items() if scene.grid}
    return [_error_px(mark_set, found, default, pixel_sizes_m.get(found.scene)) for found in placed]


def _error_px(
    mark_set: MarkSet, placed: PlacedMark, default: float, pixel_m: float | None
) -> float:
    """Convert one mark's position error to pixels, allowing for rounded coordinates too.

    The error is in the unit that its column's name states. With no unit stated, it is in pixels if
    the positions are, and in metres otherwise.
    """
    mark = placed.mark
    error, unit = (default, "") if mark.error is None else (mark.error, mark_set.error_column)
    if error < 0:
        raise InputError(f"{mark.where}: the position error {error:g} is below zero.")
    words = set(re.findall("[a-z]+", unit.lower()))
    metres_per_unit = [
        size for word, size in (("cm", 0.01), ("mm", 0.001), ("ft", 0.3048)) if word in words
    ]
    metres_per_unit += [1.0] * bool(words & {"m", "metres", "meters"})
    if mark_set.system != "pixel" and not words & {"px", "pixel", "pixels"}:
        metres_per_unit.append(1.0)
    error_m = max(error * metres_per_unit[0] if metres_per_unit else 0, mark_set.rounding_m)
    if not error_m:
        return error
    if not pixel_m:
        raise InputError(f"{unit} is a distance, and {placed.scene.path} has no map to measure on.")
    return float(np.fmax(error_m / pixel_m, 0 if metres_per_unit else error))


def _pixel_positions_apply(mark_set: MarkSet, scene: Scene) -> bool:
    """Return whether the mark set's pixel positions can refer to this scene.

    Only masks are restricted. A mask must be the scene's size, and is placed by map instead if both
    it and the scene are georeferenced.
    """
    both_mapped = mark_set.crs and scene.grid and scene.grid.crs
    return not mark_set.mask_size or (
        mark_set.mask_size == scene.cube.shape[:2] and not both_mapped
    )


def _place_in_scene(mark_set: MarkSet, marks: Sequence[Mark], scene: Scene) -> Iterator[PlacedMark]:
    grid, size = scene.grid, np.array(scene.cube.shape[:2])
    crs = WGS84 if mark_set.system == "degrees" else mark_set.crs
    if not marks:
        return
    x, y = np.concatenate([ring for mark in marks for ring in mark.rings]).T
    if mark_set.system != "pixel":
        if grid is None or (crs and not grid.crs) or (grid.crs == WGS84 and not crs):
            return
        y, x = grid.pixels(x, y, crs)
    ends = np.cumsum([len(ring) for mark in marks for ring in mark.rings])
    rings = iter(np.split(np.column_stack([y, x]) + 0.5, ends))  # measured from the outer corner
    for mark in marks:
        mark_rings = [next(rings) for _ in mark.rings]
        low, high = np.floor(mark_rings[0].min(0)), np.floor(mark_rings[0].max(0))
        if not ((high >= 0) & (low < size)).all() or not all(
            np.isfinite(r).all() for r in mark_rings
        ):
            continue
        corner, end = low.clip(0).astype(int), np.minimum(high + 1, size).astype(int)
        if len(mark_rings[0]) == 1:
            yield PlacedMark(mark, scene, corner, None)
        elif (
            area := _rasterize_polygon(
                [ring - corner for ring in mark_rings], end - corner, mark_set
            )
        ).any():
            yield PlacedMark(mark, scene, corner, area)


def _rasterize_polygon(rings: Sequence[Array], shape: Array, mark_set: MarkSet) -> Array:
    """Return a mask of the pixels that a polygon touches.

    An outline that came from a mask takes only the pixels whose centres it encloses, if any.
    """
    from rasterio.features import rasterize

    closed = [np.vstack([ring, ring[:1]])[:, ::-1].tolist() for ring in rings]
    outline = [{"type": "Polygon", "coordinates": closed}]
    with gdal():
        if mark_set.mask_size and (area := rasterize(outline, tuple(shape), dtype="uint8")).any():
            return np.asarray(area > 0)
        return np.asarray(rasterize(outline, tuple(shape), all_touched=True, dtype="uint8") > 0)
