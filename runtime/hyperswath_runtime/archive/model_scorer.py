"""Scoring a scene file with a model, strip by strip."""

from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Mode
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.archive.scene_scorer import SceneResults, SceneState, strips_of
from hyperswath_runtime.detections.results import Strips, write_results
from hyperswath_runtime.detector import Detector


class ModelScorer:
    """The `SceneScorer` for a trained model.

    Its `state` says whether the scene's level (its brightness, which reveals wrong units) has been
    checked, so that the check is made only once.
    """

    def __init__(
        self,
        scene: Scene,
        detector: Detector,
        mode: Mode,
        thresholds: Array,
        state: SceneState | None,
    ) -> None:
        self.scene, self.detector, self.mode, self.thresholds = scene, detector, mode, thresholds
        self.state = state or (np.array(detector.check_level(scene.cube)),)

    def score(self, strip: slice) -> Array:
        cube = self.scene.cube
        if self.mode == "pixel":
            return self.detector.score_parts([cube[strip]])
        return self.detector.context(cube, strip)

    def strips(self) -> Strips:
        """Score the whole scene on this thread."""
        spans = strips_of(self.scene.cube.shape, quick=self.mode == "pixel")
        return self._level_checked((strip, self.score(strip)) for strip in spans)

    def write(self, strips: Strips, folder: Path) -> SceneResults:
        used, classes = self.detector.student.used, self.detector.classes
        strips = self._level_checked(strips)
        found = write_results(folder, self.scene, used, classes, self.thresholds, strips)
        return SceneResults(found, self.thresholds)

    def _level_checked(self, strips: Strips) -> Strips:
        """Pass the strips through, checking the level on the way if that is still to be done.

        If the pixels sampled from the whole scene were all invalid, the check is made on the first
        strip that has valid ones.
        """
        checked = bool(self.state[0])
        for strip, scores in strips:
            if not checked and len(valid := np.flatnonzero(np.isfinite(scores[..., 0]).any(1))):
                lines = self.scene.cube[strip][valid[:: 1 + len(valid) // 32]]
                checked = self.detector.check_level(lines)
            yield strip, scores
