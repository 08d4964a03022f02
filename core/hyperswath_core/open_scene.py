"""Opening a scene, with its dark and white references."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.envi import open_envi
from hyperswath_core.errors import InputError
from hyperswath_core.scene import Scene


def open_scene(path: Path, dark: Path | None = None, white: Path | None = None) -> Scene:
    scene = open_envi(path)
    if dark is None and white is None:
        return scene
    low, high = (_reference(reference, scene) for reference in (dark, white))
    return replace(scene, calibration=replace(scene.calibration, dark=low, white=high))


def _reference(path: Path | None, scene: Scene) -> Array | None:
    if path is None:
        return None
    cube = open_envi(path).cube
    if cube.shape[1:] != scene.cube.shape[1:]:
        raise InputError(
            f"{scene.path} has samples, bands {scene.cube.shape[1:]} and {path} {cube.shape[1:]}."
        )
    return np.asarray(cube.mean(0, dtype=np.float64))


def read_reference(path: Path) -> Array:
    return np.asarray(open_envi(path).cube.mean(0, dtype=np.float64))
