"""Reads calibrated windows from any of the training scenes, in the bands of the first scene."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.windows import windows
from hyperswath_core.sensor.level import LevelCheck, level_of, sample_pixels
from hyperswath_core.sensor.resampling import Resampling, find_resampling, same_centres

log = logging.getLogger(__name__)

PIXELS_AT_ONCE = 5000


class MadeUpScene(Scene):
    """A small scene that training made, to stand for a spectrum or for an earlier model."""


class TrainingScenes:
    """Checks that the scenes fit together, and resamples those whose bands differ.

    `used` holds the indices of the first scene's bands that training uses.
    """

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes, first = scenes, scenes[0]
        masks = [scene.usable_bands() for scene in scenes]
        alike = [same_centres(first.bands, scene.bands) for scene in scenes]
        for scene, mask, same in zip(scenes, masks, alike, strict=True):
            if not mask.any():
                raise InputError(f"No band of {scene.path} is both valid and varying.")
            if same and len(mask) != len(masks[0]):
                raise InputError(
                    f"{first.path} has {len(masks[0])} bands and {scene.path} has {len(mask)}; "
                    "resampling needs the wavelengths of both."
                )
        shared = np.all([mask for mask, same in zip(masks, alike, strict=True) if same], 0)
        self.used = np.flatnonzero(shared)
        if not len(self.used):
            raise InputError("No band is valid and varying in all the scenes.")
        self._resamplings = [
            None if same else self._resampling(scene, mask)
            for scene, mask, same in zip(scenes, masks, alike, strict=True)
        ]
        self._check_units()

    def cut(self, corners: Array, side: int) -> Array:
        """Return square windows of the scenes, as (windows, side, side, used bands).

        Each row of `corners` is a scene's index and the line and sample of a window's first pixel.
        Invalid pixels, and pixels outside the scene, are NaN.
        """
        cut = np.empty((len(corners), side, side, len(self.used)), np.float32)
        for scene_id, (scene, resample) in enumerate(
            zip(self.scenes, self._resamplings, strict=True)
        ):
            in_scene = np.flatnonzero(corners[:, 0] == scene_id)
            used = resample.used if resample else self.used
            for span in spans(len(in_scene), max(1, PIXELS_AT_ONCE // side**2)):
                positions = corners[in_scene[span], 1:]
                values = windows(scene.cube, positions, (side, side), scene.calibration, used)
                cut[in_scene[span]] = resample(values) if resample else values
        return cut

    def _resampling(self, scene: Scene, usable: Array) -> Resampling | None:
        first = self.scenes[0]
        log.warning("The bands of %s are resampled to those of %s.", scene.path, first.path)
        try:
            given = replace(scene.bands, good=usable)
            return find_resampling(first.bands, first.cube.shape[2], self.used, given)
        except InputError as error:
            raise InputError(f"{scene.path}: {error} The first scene sets the bands.") from error

    def _check_units(self) -> None:
        check = None
        for scene, resample in zip(self.scenes, self._resamplings, strict=True):
            used = resample.used if resample else self.used
            scene.calibration.check(scene.cube.shape[2], used)
            if len(pixels := sample_pixels(scene.cube, scene.calibration, used)):
                check = check or LevelCheck(level_of(pixels.T))
                check(pixels, str(scene.path))
