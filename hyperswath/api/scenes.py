"""`open_scene`, which opens a file or takes an array, and the scene that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperswath.api import notebook
from hyperswath.api.arguments import FileName, as_array, as_number, as_path, is_path, user_errors
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.array_files import array_scene
from hyperswath_core.scenes.describe import describe_scene
from hyperswath_core.scenes.opening import SceneOptions
from hyperswath_core.scenes.raster_files import open_raster
from hyperswath_core.scenes.scene import Scene as CoreScene
from hyperswath_core.sensor.wavelength_units import in_nanometres

SceneLike = CoreScene | FileName | ArrayLike
ARRAY_NAME = Path("array")  # stands for the path of a scene that came from an array


class Scene(CoreScene):
    """An open scene. `cube` holds its values as they are stored: (lines, samples, bands)."""

    def __repr__(self) -> str:
        return "<Scene {}: {} lines x {} samples x {} bands>".format(self.path, *self.cube.shape)

    def _repr_html_(self) -> str:
        from hyperswath_runtime.detections.quicklook import Quicklook

        html = notebook.facts_table({"scene": str(self.path), **describe_scene(self)})
        if len(used := np.flatnonzero(self.usable_bands())):
            html += notebook.picture(Quicklook(self, used).scene_png(), "The scene")
        return html


@user_errors()
def open_scene(
    scene: FileName | ArrayLike,
    *,
    dark: FileName | ArrayLike | None = None,
    white: FileName | ArrayLike | None = None,
    saturation: float | None = None,
    scale: float | None = None,
    wavelengths: FileName | ArrayLike | None = None,
    fwhm: ArrayLike | None = None,
    locations: FileName | ArrayLike | None = None,
    cut_short: bool = False,
) -> Scene:
    """Open a file, or take a (lines, samples, bands) array without copying it.

    The keywords are the commands' scene options, and an array may stand for any of their files.
    `fwhm` gives the bands' widths, in the unit of `wavelengths`.
    """
    if isinstance(scene, CoreScene):
        raise InputError(f"{scene.path} is open already; for other options, give its path or cube.")
    if is_path(scene):
        if (path := as_path("scene", scene)).is_dir():
            raise InputError(f"{path} is a folder; give one scene, or use the command for many.")
        stored = open_raster(path, cut_short=cut_short)
    else:
        stored = array_scene(ARRAY_NAME, as_array("scene", scene), (3,))
    files = {"dark": dark, "white": white, "wavelengths": wavelengths, "locations": locations}
    settings: dict[str, Any] = {k: as_path(k, v) for k, v in files.items() if is_path(v)}
    arrays = {k: as_array(k, v) for k, v in files.items() if v is not None and k not in settings}
    numbers = {"saturation": saturation, "scale": scale}
    settings |= {k: as_number(k, v) for k, v in numbers.items() if v is not None}
    opened = SceneOptions(**settings).for_scene(stored.path).apply(stored, arrays)
    if "wavelengths" in arrays or fwhm is not None:
        opened = _with_bands(opened, arrays.get("wavelengths", opened.bands.wavelength_nm), fwhm)
    return Scene(**{field.name: getattr(opened, field.name) for field in fields(opened)})


def as_scene(scene: Any, options: Mapping[str, Any]) -> CoreScene:
    """Return the scene if it is open, and else open it with the keywords of `open_scene`."""
    known = list(signature(open_scene).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise InputError(
            f"There is no argument `{unknown[0]}`. The scene options are {', '.join(known)}."
        )
    if not isinstance(scene, CoreScene):
        return open_scene(scene, **options)
    if unused := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{scene.path} is open already; give `{unused[0]}` to open_scene.")
    return scene


def as_scenes(scenes: Any, options: Mapping[str, Any]) -> list[CoreScene]:
    """Open one scene or a list of them. None is an empty list."""
    if scenes is None:
        return []
    is_list = isinstance(scenes, list | tuple) and not any(isinstance(x, list) for x in scenes)
    given = scenes if is_list else [scenes]
    if len(given) > 1 and (locations := options.get("locations")) is not None:
        if not is_path(locations):
            raise InputError("An array of `locations` belongs to one scene; give it to open_scene.")
        SceneOptions(locations=as_path("locations", locations)).check_for_scenes(len(given))
    return [as_scene(scene, options) for scene in given]


def with_unique_names(scenes: Sequence[CoreScene]) -> list[CoreScene]:
    """Number the arrays among several scenes, so that a point can say which one it is in."""
    named = [
        replace(scene, path=Path(f"{ARRAY_NAME}{number}"))
        if scene.path == ARRAY_NAME and len(scenes) > 1
        else scene
        for number, scene in enumerate(scenes, 1)
    ]
    if len({scene.path.resolve() for scene in named}) < len(named):
        raise InputError("A scene is given twice.")
    return named


def _with_bands(scene: CoreScene, wavelengths: Any, fwhm: ArrayLike | None) -> CoreScene:
    if wavelengths is None:
        raise InputError(f"`fwhm` needs `wavelengths` too, because {scene.path} has none.")
    bands = scene.cube.shape[2]
    centres = wavelengths.astype(float).ravel()
    widths = None if fwhm is None else as_array("fwhm", fwhm).astype(float).ravel()
    for name, values in (("wavelengths", centres), ("fwhm", widths)):
        if values is not None and not (len(values) == bands and (values > 0).all()):
            raise InputError(f"`{name}` must be one positive number for each of the {bands} bands.")
    centres_nm, widths_nm = in_nanometres(centres, widths)
    if centres_nm is None:
        raise InputError("`wavelengths` must be in nanometres or micrometres, not band numbers.")
    widths_nm = scene.bands.fwhm_nm if fwhm is None else widths_nm
    return replace(scene, bands=replace(scene.bands, wavelength_nm=centres_nm, fwhm_nm=widths_nm))
