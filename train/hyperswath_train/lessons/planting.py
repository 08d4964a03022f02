"""Made-up scenes, in which known spectra are laid on real ground and marked with points."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.labels.points import Point
from hyperswath_core.sensor.bands import Bands
from hyperswath_train.data.pixels import RIM, SIDE
from hyperswath_train.data.training_scenes import MadeUpScene


def made_up_scene(name: str, pixels: Array, bands: Bands, count: int, used: Array) -> MadeUpScene:
    """Return a scene of `count` bands for (lines, samples, used bands).

    The other bands are blank, which makes training leave them out.
    """
    cube = np.zeros((*pixels.shape[:2], count), np.float32)
    cube[..., used] = pixels
    return MadeUpScene(Path(name), cube, bands)


def planted(spectra: Array, ground: Array, rng: np.random.Generator) -> Array:
    """Return a column of windows. A spectrum fills each one's bag, and `ground` its rim."""
    windows = ground[rng.integers(len(ground), size=(len(spectra), SIDE, SIDE))]
    windows[:, RIM:-RIM, RIM:-RIM] = spectra[:, None, None]
    return np.asarray(np.concatenate(windows))


def planted_points(labels: Sequence[str], scene: str) -> list[Point]:
    return [Point(k * SIDE + SIDE // 2, SIDE // 2, x, scene) for k, x in enumerate(labels)]
