"""Writing a scene's scores, detections and picture from its strips (ranges of whole lines)."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.files import atomic_path
from hyperswath_core.scenes.envi_writer import envi_list, envi_writer
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.detections.files import write_detections
from hyperswath_runtime.detections.joiner import DetectionJoiner
from hyperswath_runtime.detections.quicklook import Quicklook
from hyperswath_runtime.detections.record import Detections

log = logging.getLogger(__name__)

# Consecutive lines: the number of the first, (lines, samples, classes) scores, and thresholds.
ScoredLines = tuple[int, Array, Array]


def write_results(
    folder: Path,
    scene: Scene,
    used: Array,
    classes: Sequence[str],
    strips: Iterable[ScoredLines],
) -> Detections:
    """Write the scene's result files into `folder`, and return its detections.

    `used` holds the indices of the bands that were scored.
    """
    picture = Quicklook(scene, used)

    def written() -> Iterator[ScoredLines]:
        for line, scores, thresholds in strips:
            append(scores)
            picture.add(line, scores, thresholds)
            yield line, scores, thresholds

    with envi_writer(folder / "scores.hdr", "bip", header_fields(scene, classes)) as append:
        detections = find_detections(scene, classes, written())
    with atomic_path(folder / "quicklook.png") as scratch:
        scratch.write_bytes(picture.png(detections))
    write_detections(folder, detections)
    return detections


def find_detections(
    scene: Scene, classes: Sequence[str], strips: Iterable[ScoredLines]
) -> Detections:
    """Return the scene's detections, strongest first, with ground positions if it has a map."""
    joiner, found, invalid = DetectionJoiner(classes), [], 0
    for line, scores, thresholds in strips:
        found.append(joiner.add(line, scores, thresholds))
        invalid += int(np.count_nonzero(np.isnan(scores[..., 0])))
    detections = Detections.joined([*found, joiner.close()]).strongest_first()
    if scene.grid and scene.grid.crs:
        rows = detections.rows
        detections = detections.placed(*scene.grid.lon_lat(rows["line"], rows["sample"]))
    if invalid:
        log.warning(
            "%d of the %d pixels of %s are blank, saturated or not finite in a band that is used; "
            "they score NaN.",
            *(invalid, len(scene.cube) * scene.cube.shape[1], scene.path),
        )
    return detections


def header_fields(scene: Scene, names: Sequence[str]) -> dict[str, str]:
    """Return the ENVI header fields for an image on the scene's grid with these band names."""
    return {"band names": envi_list(names), **(scene.grid.envi_fields if scene.grid else {})}
