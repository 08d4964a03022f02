"""Opening a scene of any format, with its references and locations."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.array_files import PICTURE_BANDS, open_mat, open_npy
from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration, check_both_or_neither
from hyperswath_core.envi import DATA_SUFFIXES, data_of, header_of, open_envi
from hyperswath_core.errors import InputError, NotASceneError
from hyperswath_core.files import beside, with_paths
from hyperswath_core.geotiff import open_geotiff
from hyperswath_core.locations import Locations
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress, no_progress, spans
from hyperswath_core.wavelength_list import read_wavelengths

log = logging.getLogger(__name__)

TIFF_SUFFIXES = (".tif", ".tiff", ".gtiff")
TIFF_SIDECARS = (".tfw", ".tifw", ".tiffw", ".wld", ".tab", ".xml")  # GDAL reads a map from them
SUFFIXES = (".hdr", ".gz", ".mat", ".npy", *TIFF_SUFFIXES, *filter(None, DATA_SUFFIXES))
OWN = "{folder}|{name}"
REFERENCE_VALUES = 1 << 23  # averaged at a time


@dataclass(frozen=True)
class Reading:
    """What the user says about a scene. It takes the place of what the scene's file says."""

    dark: Path | None = None
    white: Path | None = None
    saturation: float | None = None
    scale: float | None = None
    wavelengths: Path | None = None
    locations: Path | None = None
    cut_short: bool = False

    def for_scene(self, path: Path) -> "Reading":
        """With the scene's own `{folder}` and `{name}` in the paths."""
        words = {"{folder}": str(path.parent), "{name}": stem_of(path)}
        return with_paths(self, lambda file: Path(re.sub(OWN, lambda m: words[m[0]], str(file))))

    def check_for(self, scenes: int) -> None:
        """Refuse at once what would be wrong for every scene."""
        Calibration(scale=1 if self.scale is None else self.scale, saturation=self.saturation)
        check_both_or_neither(self.dark, self.white)
        for path in filter(None, (self.dark, self.white, self.wavelengths, self.locations)):
            if not (re.search(OWN, str(path)) or path.exists() or files_of(path)):
                raise InputError(f"There is no file {path}.")
        if scenes > 1 and self.locations and not re.search(OWN, str(self.locations)):
            raise InputError(
                "--locations belongs to one scene. For several, put {folder} or {name} in its path."
            )

    def open(self, path: Path, progress: Progress = no_progress, pictures: bool = True) -> Scene:
        """`pictures` says whether a file of so few bands is a scene too."""
        scene = open_raster(path, (3,) if pictures else (3, 2), self.cut_short, progress)
        if not pictures and scene.cube.shape[2] <= PICTURE_BANDS:
            raise NotASceneError(f"Left out {path}, which is a mask or a picture.")
        for file, reference in zip((self.dark, self.white), self._references, strict=True):
            if reference is not None:
                _check_reference(scene, file, reference)
        (dark, white), stated = self._references, scene.calibration
        scale = stated.scale if self.scale is None else self.scale
        saturation = stated.saturation if self.saturation is None else self.saturation
        scene = replace(
            scene, calibration=Calibration(dark, white, scale, stated.ignore, saturation)
        )
        if self.wavelengths:
            centres = read_wavelengths(self.wavelengths, scene.cube.shape[2])
            scene = replace(scene, bands=replace(scene.bands, wavelength_nm=centres))
        if self.locations:
            return replace(scene, grid=Locations(open_raster(self.locations), scene))
        return scene if scene.grid else replace(scene, grid=_locations_of(scene))

    @cached_property
    def _references(self) -> list[Array | None]:
        for path in filter(None, (self.dark, self.white)):
            if path.is_file() and (later := beside(path, f"{stem_of(path)}-from-line-")):
                log.warning("The flight went on to use %s; all lines get %s.", later[0], path)
        return [read_reference(path) if path else None for path in (self.dark, self.white)]


def open_scene(
    path: Path, dark: Path | None = None, white: Path | None = None, **others: Any
) -> Scene:
    return Reading(dark, white, **others).open(path)


def file_and_variable(path: Path) -> tuple[Path, str]:
    """`x.mat:name` picks a variable."""
    named = re.fullmatch(r"(.*\.mat):([\w.]+)", path.name, re.I)
    return (path.with_name(named[1]), named[2]) if named else (path, "")


def files_of(path: Path) -> list[Path]:
    """Those that opening it would read, the data first; as far as they can be found."""
    path, header = file_and_variable(path)[0], None
    with suppress(ValueError, OSError):
        if path.suffix.lower() not in (".mat", ".npy"):
            header = path if path.suffix.lower() == ".hdr" else header_of(path)
        if header and (header == path or not path.is_file()):
            path = data_of(header)
    files = [path, header] if header else [path]
    if path.suffix.lower() in TIFF_SUFFIXES and path.is_file():
        files += (x for x in beside(path, f"{path.stem}.") if x.suffix.lower() in TIFF_SIDECARS)
    return [file for file in files if file.is_file()]


def stem_of(path: Path) -> str:
    """The name that a scene's files share: `x` for `x.hdr`, `x.img.gz` and `x.dat.hdr`."""
    name = file_and_variable(path)[0].name
    return re.sub(rf"(?<=.)({'|'.join(map(re.escape, SUFFIXES))})+$", "", name, flags=re.I)


def open_raster(
    path: Path,
    ranks: Sequence[int] = (3,),
    cut_short: bool = False,
    progress: Progress = no_progress,
) -> Scene:
    """One file as it stands. `ranks` are those of the arrays to take."""
    path, variable = file_and_variable(path)
    if not path.is_file():
        if os.path.lexists(path) or not path.parent.is_dir() or not (header := header_of(path)):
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


def _check_reference(scene: Scene, path: Path | None, reference: Array) -> None:
    if reference.shape != scene.cube.shape[1:]:
        theirs, ours = (
            "{} samples of {} bands".format(*x.shape[-2:]) for x in (reference, scene.cube)
        )
        raise InputError(f"The reference {path} has {theirs}, and {scene.path} has {ours}.")


def locations_beside(path: Path) -> Iterator[Path]:
    """AVIRIS-NG puts `loc` in the place of `rdn` or of `img` in the scene's name."""
    for part in ("_img", "_rdn"):
        before, found, after = path.name.rpartition(part)
        if found and (file := path.with_name(f"{before}_loc{after}")).is_file():
            yield file


def _locations_of(scene: Scene) -> Locations | None:
    for file in map(open_raster, locations_beside(scene.path)):
        if file.cube.shape[:2] == scene.cube.shape[:2]:
            return Locations(file, scene)
    return None
