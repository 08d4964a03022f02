"""A scene on disk to a folder of results."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model import Mode
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress, no_progress, spans
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.quicklook import Quicklook
from hyperswath_runtime.results import write_results

log = logging.getLogger(__name__)

STRIP_PIXELS = 200_000


def score_strips(detector: Detector, cube: Array, mode: Mode) -> Iterator[tuple[slice, Array]]:
    # The level is the whole scene's, so that a stretch of water or closed shutter is not judged.
    judged = detector.check_level(cube)
    for strip in spans(len(cube), max(1, STRIP_PIXELS // cube.shape[1])):
        lines = cube[strip]
        scores = detector.score_parts([lines]) if mode == "pixel" else detector.context(cube, strip)
        if not judged and len(filled := np.flatnonzero(np.isfinite(scores[..., 0]).any(1))):
            judged = detector.check_level(lines[filled])
        yield strip, scores


def detect_scene(
    detector: Detector,
    scene: Scene,
    folder: Path,
    mode: Mode,
    thresholds: Array,
    progress: Progress = no_progress,
) -> Array:
    """Write scores, detections and a picture, and give the detections."""
    picture, invalid = Quicklook(scene, detector.student.used, thresholds), 0
    with write_results(folder, detector.classes, thresholds, scene.grid) as results:
        for strip, scores in score_strips(detector, scene.cube, mode):
            results.add(strip.start, scores)
            picture.add(strip.start, scores)
            invalid += int(np.count_nonzero(np.isnan(scores[..., 0])))
            progress(strip.stop, len(scene.cube))
        picture.save(results.folder / "quicklook.png", results.finish())
    if invalid:
        log.warning(
            "%d of the %d pixels of %s are blank, saturated or not finite in a band that the model "
            "uses; they score NaN.",
            *(invalid, len(scene.cube) * scene.cube.shape[1], scene.path),
        )
    return results.detections
