"""Opening a scene of any format, with its dark and white references and per-pixel locations."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError, NotASceneError
from hyperswath_core.files import files_beside, map_paths
from hyperswath_core.geo.locations import LocationGrid
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.array_files import PICTURE_BANDS, array_scene
from hyperswath_core.scenes.raster_files import (
    files_of,
    open_raster,
    stem_of,
)
from hyperswath_core.scenes.references import ReferenceFile
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.calibration import Calibration, check_white_has_dark
from hyperswath_core.sensor.wavelength_list import read_wavelengths

log = logging.getLogger(__name__)

PLACEHOLDERS = "{folder}|{name}"


@dataclass(frozen=True)
class SceneOptions:
    """The user's settings for opening a scene. They override what the scene's file says."""

    dark: Path | None = None
    white: Path | None = None
    saturation: float | None = None
    scale: float | None = None
    wavelengths: Path | None = None
    locations: Path | None = None
    cut_short: bool = False

    def for_scene(self, path: Path) -> "SceneOptions":
        """Return a copy whose paths have `{folder}` and `{name}` filled in for this scene."""
        substitutions = {"{folder}": str(path.parent), "{name}": stem_of(path)}
        return map_paths(
            self, lambda file: Path(re.sub(PLACEHOLDERS, lambda m: substitutions[m[0]], str(file)))
        )

    def check_for_scenes(self, scenes: int) -> None:
        """Raise InputError at once for options that would fail on all of this many scenes."""
        Calibration(scale=1 if self.scale is None else self.scale, saturation=self.saturation)
        check_white_has_dark(self.dark, self.white)
        for path in filter(None, (self.dark, self.white, self.wavelengths, self.locations)):
            if not (re.search(PLACEHOLDERS, str(path)) or path.exists() or files_of(path)):
                raise InputError(f"There is no file {path}.")
        if scenes > 1 and self.locations and not re.search(PLACEHOLDERS, str(self.locations)):
            raise InputError(
                "--locations belongs to one scene. For several, put {folder} or {name} in its path."
            )

    def open(self, path: Path, progress: Progress = no_progress, pictures: bool = True) -> Scene:
        """Open a scene with these options.

        If `pictures` is false, a file of at most PICTURE_BANDS bands raises NotASceneError.
        """
        scene = open_raster(path, (3,) if pictures else (3, 2), self.cut_short, progress)
        if not pictures and scene.cube.shape[2] <= PICTURE_BANDS:
            raise NotASceneError(f"Left out {path}, which is a mask or a picture.")
        return self.apply(scene, {})

    def apply(self, scene: Scene, arrays: Mapping[str, Array]) -> Scene:
        """Return the scene with these options applied.

        `arrays` may hold the contents of `dark`, `white` and `locations`, in place of their files.
        """
        stated = scene.calibration
        scale = stated.scale if self.scale is None else self.scale
        saturation = stated.saturation if self.saturation is None else self.saturation
        references = (
            ReferenceFile(Path(name), arrays[name]) if name in arrays else file
            for name, file in zip(("dark", "white"), self._references, strict=True)
        )
        dark, white = (_reference_for(scene, file, saturation) for file in references)
        scene = replace(
            scene, calibration=Calibration(dark, white, scale, stated.ignore, saturation)
        )
        if self.wavelengths:
            centres = read_wavelengths(self.wavelengths, scene.cube.shape[2])
            scene = replace(scene, bands=replace(scene.bands, wavelength_nm=centres))
        if "locations" in arrays:
            locations = array_scene(Path("locations"), arrays["locations"], (3,))
        elif self.locations:
            locations = open_raster(self.locations)
        else:
            return scene if scene.grid else replace(scene, grid=_locations_of(scene))
        return replace(scene, grid=_location_grid(locations, scene))

    @cached_property
    def _references(self) -> list[ReferenceFile | None]:
        for path in filter(None, (self.dark, self.white)):
            if path.is_file() and (later := files_beside(path, f"{stem_of(path)}-from-line-")):
                log.warning("The flight went on to use %s; all lines get %s.", later[0], path)
        return [ReferenceFile(path) if path else None for path in (self.dark, self.white)]


def open_scene(
    path: Path, dark: Path | None = None, white: Path | None = None, **others: Any
) -> Scene:
    """Open a scene. The keyword arguments are the other fields of SceneOptions."""
    return SceneOptions(dark, white, **others).open(path)


def _reference_for(
    scene: Scene, file: ReferenceFile | None, saturation: float | None
) -> Array | None:
    if file is None:
        return None
    if (mean := file.mean(saturation)).shape != scene.cube.shape[1:]:
        reference_size, scene_size = (
            "{} samples of {} bands".format(*x.shape[-2:]) for x in (mean, scene.cube)
        )
        raise InputError(
            f"The reference {file.path} has {reference_size}, and {scene.path} has {scene_size}."
        )
    return mean


def _location_grid(file: Scene, scene: Scene) -> LocationGrid:
    (lines, samples, bands), size = file.cube.shape, scene.cube.shape[:2]
    if lines < size[0] or samples != size[1] or bands < 2:
        raise InputError(
            f"{scene.path} needs a longitude and latitude for {size[0]} x {size[1]} pixels; "
            f"{file.path} is {lines} x {samples} x {bands}."
        )
    return LocationGrid(file.path, file.cube, file.names, size)


def locations_beside(path: Path) -> Iterator[Path]:
    """Yield the location files that belong to a scene by AVIRIS-NG's naming convention.

    Such a file has the scene's name with `_loc` in place of `_img` or `_rdn`.
    """
    for part in ("_img", "_rdn"):
        before, found, after = path.name.rpartition(part)
        if found and (file := path.with_name(f"{before}_loc{after}")).is_file():
            yield file


def _locations_of(scene: Scene) -> LocationGrid | None:
    for file in map(open_raster, locations_beside(scene.path)):
        if file.cube.shape[:2] == scene.cube.shape[:2]:
            return _location_grid(file, scene)
    return None
