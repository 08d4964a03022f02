"""Finding a file's marks in the scenes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import WGS84
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.labels.marks import Mark, MarkSet
from hyperswath_core.scenes.scene import Scene


@dataclass(frozen=True, eq=False)
class PlacedMark:
    mark: Mark
    scene: Scene
    corner: Array  # line, sample
    area: Array | None  # a mask from that corner; None for a point


def scenes_named(name: str, scenes: Sequence[Scene]) -> list[Scene]:
    """The scenes whose paths best match `name`, whatever its case and extension; all for ""."""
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

    # Parsing a path is slow, and a campaign names each of hundreds of scenes.
    begin = tuple(stems)
    ranks = {s: likeness(s) for s in scenes if s.path.name.casefold().startswith(begin)}
    best = max(ranks.values(), default=0)
    return [scene for scene, rank in ranks.items() if best and rank == best]


def place(mark_set: MarkSet, scenes: Sequence[Scene]) -> list[PlacedMark]:
    """The marks that lie in a scene. One on the ground is in every scene that covers it."""
    homes = {name: scenes_named(name, scenes) for name in {mark.scene for mark in mark_set.marks}}
    if mark_set.system == "pixel":
        for name, found in homes.items():
            homes[name] = [scene for scene in found if _shares_pixels(mark_set, scene)]
            if len(homes[name]) > 1:
                raise InputError(
                    f"its pixels could be in any of {', '.join(str(s.path) for s in found)}. Say "
                    "which in a `scene` column, or give the others with --background."
                )
    return [
        placed
        for scene in scenes
        for placed in _in_scene(
            mark_set, [m for m in mark_set.marks if scene in homes[m.scene]], scene
        )
    ]


def swapped(mark_set: MarkSet) -> MarkSet:
    marks = [replace(mark, rings=[ring[:, ::-1] for ring in mark.rings]) for mark in mark_set.marks]
    return replace(mark_set, marks=marks)


def errors_px(mark_set: MarkSet, placed: Sequence[PlacedMark], default: float) -> list[float]:
    """How far off each mark may be. `default` is for those that do not say."""
    corners = {found.scene: found.corner for found in placed}
    sizes = {scene: scene.grid.pixel_m(*at) for scene, at in corners.items() if scene.grid}
    return [_error_px(mark_set, found, default, sizes.get(found.scene)) for found in placed]


def _error_px(
    mark_set: MarkSet, placed: PlacedMark, default: float, pixel_m: float | None
) -> float:
    """An error is in the unit that its column names; else pixels for pixels, metres otherwise."""
    mark = placed.mark
    error, unit = (default, "") if mark.error is None else (mark.error, mark_set.error_column)
    if error < 0:
        raise InputError(f"{mark.where}: the position error {error:g} is below zero.")
    words = set(re.findall("[a-z]+", unit.lower()))
    metres = [size for word, size in (("cm", 0.01), ("mm", 0.001), ("ft", 0.3048)) if word in words]
    metres += [1.0] * bool(words & {"m", "metres", "meters"})
    if mark_set.system != "pixel" and not words & {"px", "pixel", "pixels"}:
        metres.append(1.0)
    error_m = max(error * metres[0] if metres else 0, mark_set.rounding_m)
    if not error_m:
        return error
    if not pixel_m:
        raise InputError(f"{unit} is a distance, and {placed.scene.path} has no map to measure on.")
    return float(np.fmax(error_m / pixel_m, 0 if metres else error))


def _shares_pixels(mark_set: MarkSet, scene: Scene) -> bool:
    """A mask does where it has the scene's size, unless both have maps to go by."""
    both_mapped = mark_set.crs and scene.grid and scene.grid.crs
    return not mark_set.mask_size or (
        mark_set.mask_size == scene.cube.shape[:2] and not both_mapped
    )


def _in_scene(mark_set: MarkSet, marks: Sequence[Mark], scene: Scene) -> Iterator[PlacedMark]:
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
    rings = iter(np.split(np.column_stack([y, x]) + 0.5, ends))  # from the scene's corner
    for mark in marks:
        own = [next(rings) for _ in mark.rings]
        low, high = np.floor(own[0].min(0)), np.floor(own[0].max(0))
        if not ((high >= 0) & (low < size)).all() or not all(np.isfinite(r).all() for r in own):
            continue
        corner, end = low.clip(0).astype(int), np.minimum(high + 1, size).astype(int)
        if len(own[0]) == 1:
            yield PlacedMark(mark, scene, corner, None)
        elif (area := _fill([ring - corner for ring in own], end - corner, mark_set)).any():
            yield PlacedMark(mark, scene, corner, area)


def _fill(rings: Sequence[Array], shape: Array, mark_set: MarkSet) -> Array:
    """The pixels that a polygon touches, or that a mask's outline holds."""
    from rasterio.features import rasterize

    closed = [np.vstack([ring, ring[:1]])[:, ::-1].tolist() for ring in rings]
    outline = [{"type": "Polygon", "coordinates": closed}]
    with gdal():
        if mark_set.mask_size and (area := rasterize(outline, tuple(shape), dtype="uint8")).any():
            return np.asarray(area > 0)
        return np.asarray(rasterize(outline, tuple(shape), all_touched=True, dtype="uint8") > 0)
