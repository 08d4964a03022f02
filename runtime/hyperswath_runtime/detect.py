"""A model on a scene from a file, strip by strip."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model import Mode
from hyperswath_core.scene import Scene
from hyperswath_runtime.archive.scorer import Found, State, Strips, strips_of
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.results import write_results


@dataclass(frozen=True, eq=False)
class ModelScorer:
    scene: Scene
    detector: Detector
    mode: Mode
    thresholds: Array
    state: State = ()

    def __post_init__(self) -> None:
        self.detector.check_level(self.scene.cube)

    def score(self, strip: slice) -> Array:
        return _score(self.detector, self.scene.cube, self.mode, strip)

    def write(self, strips: Strips, folder: Path) -> Found:
        scene, detector = self.scene, self.detector
        strips = _level_checked(detector, scene.cube, strips)
        used, classes = detector.student.used, detector.classes
        found = write_results(folder, scene, used, classes, self.thresholds, strips)
        return Found(found, self.thresholds)


def score_strips(detector: Detector, cube: Array, mode: Mode) -> Iterator[tuple[slice, Array]]:
    strips = strips_of(cube.shape, quick=mode == "pixel")
    return _level_checked(detector, cube, ((s, _score(detector, cube, mode, s)) for s in strips))


def _score(detector: Detector, cube: Array, mode: Mode, strip: slice) -> Array:
    return detector.score_parts([cube[strip]]) if mode == "pixel" else detector.context(cube, strip)


def _level_checked(
    detector: Detector, cube: Array, strips: Strips
) -> Iterator[tuple[slice, Array]]:
    # The level is the whole scene's, so that a stretch of water or closed shutter is not judged.
    judged = detector.check_level(cube)
    for strip, scores in strips:
        if not judged and len(filled := np.flatnonzero(np.isfinite(scores[..., 0]).any(1))):
            judged = detector.check_level(cube[strip][filled[:: 1 + len(filled) // 32]])
        yield strip, scores
