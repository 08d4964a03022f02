"""Reading a mask as the outlines of its regions."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.labels.marks import Mark, MarkSet
from hyperswath_core.scenes.raster_files import open_raster
from hyperswath_core.scenes.scene import Scene

PICTURE_SUFFIXES = (".png", ".bmp")
MAX_CLASSES = 64


def read_mask(path: Path) -> list[MarkSet]:
    """Read a mask's file, and return what `mask_marks` does."""
    is_picture = path.suffix.lower() in PICTURE_SUFFIXES
    return mask_marks(_open_picture(path) if is_picture else open_raster(path, (2, 3)))


def mask_marks(mask: Scene) -> list[MarkSet]:
    """Take each connected region of a mask as a mark. Return the mark sets to try, best first.

    Zero is unlabelled. Each other value is a class or, if the mask has several bands, each band is.
    A georeferenced mask is placed by its map; any other must be the same size as its scene.
    """
    from rasterio.features import shapes

    if mask.cube.shape[2] > MAX_CLASSES:
        raise InputError(f"it has {mask.cube.shape[2]} bands, so it is not a mask.")
    marks: list[Mark] = []
    for label, inside in _class_masks(mask):
        with gdal():
            for outline, _ in shapes(inside.view("u1"), inside, connectivity=8):
                rings = [np.array(ring) - 0.5 for ring in outline["coordinates"]]
                sample, line = rings[0].min(0) + 0.5
                marks.append(Mark(f"the region at line {line:g}, sample {sample:g}", rings, label))
    mark_sets = [MarkSet("its pixels", "pixel", marks, mask_size=mask.cube.shape[:2])]
    if grid := mask.grid:
        on_map = [
            replace(m, rings=[np.column_stack(grid.to_map(r[:, 1], r[:, 0])) for r in m.rings])
            for m in marks
        ]
        pixels = replace(mark_sets[0], crs=grid.crs)
        return [replace(pixels, system="map", marks=on_map), pixels]
    return mark_sets


def _open_picture(path: Path) -> Scene:
    """Open a picture as one band with a value per colour. Black and transparent become zero."""
    from PIL import Image

    with Image.open(path) as picture:
        if picture.mode in ("1", "L", "P", "I", "I;16"):
            return Scene(path, np.atleast_3d(np.array(picture, "i4")))
        channels = np.array(picture.convert("RGBA"), "i4")
    return Scene(path, (channels @ [1 << 16, 1 << 8, 1, 0] * (channels[..., 3] > 0))[..., None])


def _class_masks(mask: Scene) -> list[tuple[str, Array]]:
    """Return each class's name, and a boolean image of its pixels."""
    cube = mask.cube
    labelled = np.ascontiguousarray((cube > 0) & (cube != (mask.calibration.ignore or 0)))
    if cube.shape[2] > 1:
        names = mask.names or [f"class {band + 1}" for band in range(cube.shape[2])]
        return [(name, labelled[..., k].copy()) for k, name in enumerate(names[: cube.shape[2]])]
    if labelled.all():
        raise InputError("every pixel of it is labelled; a mask is zero where there is no target.")
    if len(values := np.unique(cube[labelled])) > MAX_CLASSES:
        raise InputError(f"it has {len(values)} values; a mask has at most {MAX_CLASSES}.")
    named = dict(enumerate(mask.names)) if len(mask.names) > 1 else {}
    return [
        (
            named.get(value, f"class {value:.10g}" if len(values) > 1 else ""),
            np.ascontiguousarray(cube[..., 0] == value),
        )
        for value in values.tolist()
    ]
