"""A scene on disk to a folder of results."""

from collections.abc import Iterator
from pathlib import Path

from hyperswath_core.arrays import Array
from hyperswath_core.model import Mode
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress, no_progress, spans
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.quicklook import Quicklook
from hyperswath_runtime.results import write_results

STRIP_PIXELS = 200_000


def score_strips(detector: Detector, cube: Array, mode: Mode) -> Iterator[tuple[slice, Array]]:
    detector.check(cube.shape, cube.dtype)
    for strip in spans(len(cube), max(1, STRIP_PIXELS // cube.shape[1])):
        yield (
            strip,
            detector.score(cube[strip]) if mode == "pixel" else detector.context(cube, strip),
        )


def detect_scene(
    detector: Detector,
    scene: Scene,
    folder: Path,
    mode: Mode,
    thresholds: Array,
    progress: Progress = no_progress,
) -> Array:
    """Write scores, detections and a picture, and give the detections."""
    detector.check(scene.cube.shape, scene.cube.dtype)
    picture = Quicklook(scene, detector.model.student.used, thresholds)
    with write_results(folder, detector.classes, thresholds, scene.grid) as results:
        for strip, scores in score_strips(detector, scene.cube, mode):
            results.add(strip.start, scores)
            picture.add(strip.start, scores)
            progress(strip.stop, len(scene.cube))
    picture.save(folder / "quicklook.png", results.detections)
    return results.detections
