"""A scene on disk to a folder of STIM's results."""

import logging
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.envi_writer import envi_list, envi_writer
from hyperswath_core.errors import InputError
from hyperswath_core.level import level_of, sample_pixels
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress, no_progress, spans
from hyperswath_runtime.detect import STRIP_PIXELS
from hyperswath_runtime.quicklook import Quicklook
from hyperswath_runtime.results import write_results
from hyperswath_runtime.stim.baseline import Baseline
from hyperswath_runtime.stim.descriptors import NAMES
from hyperswath_runtime.stim.scorer import Stim

log = logging.getLogger(__name__)

CLASSES = ("anomaly",)
MOST_LEVEL_RATIO = 30  # between a scene and its background; more means other units
MOST_SHIFT_NM = 2


def stim_scene(
    stim: Stim,
    scene: Scene,
    folder: Path,
    baseline: Baseline | None = None,
    progress: Progress = no_progress,
) -> tuple[Array, float]:
    """Write scores, detections and a picture, and give the detections and the threshold.

    With `stim.every_descriptor`, the descriptors are written too.
    """
    lines, samples, _ = scene.cube.shape
    with ExitStack() as stack:
        # The scaling needs them all before the first score, so they wait in a file.
        spool = stack.enter_context(TemporaryFile())
        values = np.memmap(spool, np.float32, "w+", shape=(lines, samples, len(NAMES)))
        if baseline is None:
            baseline, _ = stim.survey(scene.cube, values, progress)
            if not len(baseline.sample):
                raise InputError(f"{scene.path} has no valid pixel.")
        else:
            stim.describe(scene.cube, baseline, out=values, progress=progress)
        thresholds = np.array([baseline.threshold()], np.float32)
        results = stack.enter_context(write_results(folder, CLASSES, thresholds, scene.grid))
        picture, invalid = Quicklook(scene, baseline.used, thresholds), 0
        for strip in spans(lines, max(1, STRIP_PIXELS // samples)):
            scores = baseline.fuse(values[strip])[..., None]
            results.add(strip.start, scores)
            picture.add(strip.start, scores)
            invalid += int(np.count_nonzero(np.isnan(scores)))
        picture.save(results.folder / "quicklook.png", results.finish())
        if stim.every_descriptor:
            names = ("guarded energy", *NAMES[1:]) if baseline.descriptors.guarded else NAMES
            fields = {
                "band names": envi_list(names),
                **(scene.grid.envi_fields if scene.grid else {}),
            }
            stack.enter_context(envi_writer(results.folder / "descriptors.hdr", "bip", fields))(
                values
            )
    if not stim.every_descriptor:  # an earlier run's would pass for this one's
        for name in ("descriptors.hdr", "descriptors.img"):
            (folder / name).unlink(missing_ok=True)
    if invalid:
        log.warning(
            "%d of the %d pixels of %s are blank, saturated or not finite; they score NaN.",
            *(invalid, lines * samples, scene.path),
        )
    return results.detections, float(thresholds[0])


def check_background(scene: Scene, background: Scene, baseline: Baseline) -> None:
    """Refuse a background from another sensor or in other units."""
    ours, theirs = scene.bands.wavelength_nm, background.bands.wavelength_nm
    if scene.cube.shape[2] != baseline.bands:
        raise InputError(
            f"{background.path} has {baseline.bands} bands, and {scene.path} has "
            f"{scene.cube.shape[2]}."
        )
    if ours is not None and theirs is not None and np.abs(ours - theirs).max() > MOST_SHIFT_NM:
        raise InputError(f"{background.path} and {scene.path} have different wavelengths.")
    pixels = [sample_pixels(s.cube, s.calibration, baseline.used) for s in (scene, background)]
    if all(map(len, pixels)):
        level, usual = (np.median(level_of(values)) for values in pixels)
        if max(level / usual, usual / level) > MOST_LEVEL_RATIO:
            raise InputError(
                f"{scene.path} is at a level of {level:.3g} and {background.path} at {usual:.3g}; "
                "they must be in the same units."
            )
