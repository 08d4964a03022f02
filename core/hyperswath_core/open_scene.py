"""Opening a scene of any format, with its references and locations."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hyperswath_core.array_files import open_mat, open_npy
from hyperswath_core.arrays import Array
from hyperswath_core.envi import data_of, header_of, open_envi
from hyperswath_core.envi_header import in_nanometres
from hyperswath_core.errors import InputError
from hyperswath_core.geotiff import open_geotiff
from hyperswath_core.locations import Locations
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress, no_progress, spans

TIFF_SUFFIXES = (".tif", ".tiff", ".gtiff")
REFERENCE_VALUES = 1 << 23  # averaged at a time


def open_scene(
    path: Path,
    dark: Path | None = None,
    white: Path | None = None,
    *,
    saturation: float | None = None,
    scale: float | None = None,
    wavelengths: Path | None = None,
    locations: Path | None = None,
    cut_short: bool = False,
    progress: Progress = no_progress,
) -> Scene:
    """`scale`, `wavelengths` and `locations` take the place of what the scene's file says."""
    scene = open_raster(path, (3,), cut_short, progress)
    low, high = (_reference_for(scene, reference) for reference in (dark, white))
    scale = scene.calibration.scale if scale is None else scale
    calibration = replace(
        scene.calibration, dark=low, white=high, scale=scale, saturation=saturation
    )
    scene = replace(scene, calibration=calibration)
    if wavelengths:
        centres = _read_wavelengths(wavelengths, scene)
        scene = replace(scene, bands=replace(scene.bands, wavelength_nm=centres))
    if locations:
        return replace(scene, grid=Locations(open_raster(locations), scene))
    return scene if scene.grid else replace(scene, grid=_locations_beside(scene))


def open_raster(
    path: Path,
    ranks: Sequence[int] = (3,),
    cut_short: bool = False,
    progress: Progress = no_progress,
) -> Scene:
    """One file as it stands. `x.mat:name` picks a variable; `ranks` are those of arrays to take."""
    variable = ""
    if named := re.fullmatch(r"(.*\.mat):([\w.]+)", path.name, re.I):
        path, variable = path.with_name(named[1]), named[2]
    if not path.is_file():
        if path.is_dir() or not path.parent.is_dir() or not (header := header_of(path)):
            raise InputError(f"There is no file {path}.")
        if header.stem.lower() != path.name.lower():
            raise InputError(f"There is no file {path}, though there is {header.name}.")
        path = header
    try:
        if path.suffix.lower() == ".mat":
            return open_mat(path, variable, ranks, progress)
        if path.suffix.lower() == ".npy":
            return open_npy(path, ranks)
        is_header = path.suffix.lower() == ".hdr"
        data, header = (data_of(path), path) if is_header else (path, header_of(path))
        if data.suffix.lower() in TIFF_SUFFIXES:
            return open_geotiff(path, data, header, progress)
        if header is None:
            raise ValueError("it has no ENVI header beside it, and is not .tif, .mat or .npy.")
        return open_envi(path, data, header, cut_short, progress)
    except ValueError as error:
        if isinstance(error, InputError) and f"{path.stem}." in str(error):
            raise
        raise InputError(f"{path}: {error}") from error


def read_reference(path: Path) -> Array:
    """Float64 (samples, bands): the mean of the file's lines, without fill and NaN."""
    scene = open_raster(path, (3, 2))
    cube = scene.cube
    if cube.shape[2] == 1 and not scene.storage.startswith("ENVI"):
        cube = cube.transpose(2, 0, 1)
    total, count = np.zeros((2, *cube.shape[1:]))
    for span in spans(len(cube), max(1, REFERENCE_VALUES // total.size)):
        usable = scene.calibration.usable(cube[span])
        total += cube[span].sum(0, np.float64, where=usable)
        count += usable.sum(0)
    return np.asarray(total / np.where(count, count, np.nan))


def _reference_for(scene: Scene, path: Path | None) -> Array | None:
    if path is None:
        return None
    reference = read_reference(path)
    if reference.shape != scene.cube.shape[1:]:
        theirs, ours = (
            "{} samples of {} bands".format(*x.shape[-2:]) for x in (reference, scene.cube)
        )
        raise InputError(f"The reference {path} has {theirs}, and {scene.path} has {ours}.")
    return reference


def _read_wavelengths(path: Path, scene: Scene) -> Array:
    words = re.findall(r"(?<![\w.])\d+\.?\d*(?:[eE][-+]?\d+)?", path.read_text("utf-8", "replace"))
    count = scene.cube.shape[2]
    centres = in_nanometres(np.array(words, float), None)[0] if len(words) == count else None
    if centres is None:
        raise InputError(
            f"{path} must list one wavelength for each of the {count} bands of {scene.path}; "
            f"it holds {len(words)} numbers."
        )
    return centres


def _locations_beside(scene: Scene) -> Locations | None:
    """AVIRIS-NG puts `loc` in the place of `rdn` or of `img` in the scene's name."""
    for part in ("_img", "_rdn"):
        before, found, after = scene.path.name.rpartition(part)
        if found and (path := scene.path.with_name(f"{before}_loc{after}")).is_file():
            file = open_raster(path)
            if file.cube.shape[:2] == scene.cube.shape[:2]:
                return Locations(file, scene)
    return None
