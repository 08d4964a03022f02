"""Scoring a scene file with STIM, the anomaly detector, strip by strip."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.envi_writer import envi_writer
from hyperswath_core.scenes.mapped_files import track_mapping
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.level import level_of, sample_pixels
from hyperswath_runtime.archive.scene_scorer import (
    SceneResults,
    SceneState,
    StripArrays,
    Strips,
    strips_of,
)
from hyperswath_runtime.detections.results import ScoredLines, header_fields, write_results
from hyperswath_runtime.stim.baseline import Baseline
from hyperswath_runtime.stim.descriptors import NAMES
from hyperswath_runtime.stim.fusion import CLASSES
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_runtime.stim.tiled_cube import TiledCube

# A scene and its reference scene must agree within these limits. A larger ratio of levels (overall
# brightness) means that they are in different units.
MAX_LEVEL_RATIO = 30
MAX_SHIFT_NM = 2


@dataclass(frozen=True, eq=False)
class ReferenceScene:
    """A scene that others are scored against."""

    scene: Scene
    baseline: Baseline

    @classmethod
    def of(cls, stim: Stim, scene: Scene) -> "ReferenceScene":
        """Measure the scene's baseline. Raise InputError if it has no valid pixel."""
        baseline, _ = stim.survey(scene.cube)
        if not len(baseline.sample):
            raise InputError(f"{scene.path} has no valid pixel.")
        return cls(scene, baseline)


class StimScorer:
    """The `SceneScorer` for STIM.

    Its strips hold descriptors, the per-pixel measures that STIM fuses into a score. They cannot
    hold scores, because scaling the descriptors needs those of the whole scene.
    """

    def __init__(
        self,
        stim: Stim,
        scene: Scene,
        reference_scene: ReferenceScene | None,
        state: SceneState | None,
    ) -> None:
        self.stim, self.scene, self.reference_scene = stim, scene, reference_scene
        if reference_scene:
            _check_background(scene, reference_scene.scene, reference_scene.baseline)
            self.state: SceneState = ()
            used, self.descriptors = (
                reference_scene.baseline.used,
                reference_scene.baseline.descriptors,
            )
        else:
            self.state = used, mean, covariance = state or stim.statistics(scene.cube)
            self.descriptors = stim.descriptors(mean, covariance)
        self.used = used
        self.tiled_cube = TiledCube(scene.cube, scene.calibration, used, stim.threads)

    def score(self, strip: slice) -> StripArrays:
        return (self.descriptors.of(self.tiled_cube, strip),)

    @property
    def descriptor_names(self) -> tuple[str, ...]:
        return ("guarded energy", *NAMES[1:]) if self.descriptors.guarded else NAMES

    def write(self, strips: Strips, folder: Path) -> SceneResults:
        values = self._spooled(strips, folder)
        thresholds, fused = self.fuse(values)
        found = write_results(folder, self.scene, self.used, CLASSES, fused)
        if self.stim.every_descriptor:
            write_descriptors(folder, self.scene, self.descriptor_names, values)
        return SceneResults(found, thresholds)

    def fuse(self, values: Array) -> tuple[Array, Iterator[ScoredLines]]:
        """Return the threshold and each strip's scores, given the whole scene's descriptors."""
        baseline = self.reference_scene.baseline if self.reference_scene else self._baseline(values)
        thresholds = np.array([baseline.threshold()], np.float32)
        return thresholds, (
            (s.start, baseline.fuse(values[s])[..., None], thresholds)
            for s in strips_of(values.shape, False)
        )

    def _spooled(self, strips: Strips, folder: Path) -> Array:
        """Write the strips to a temporary file, and return that as one memory-mapped array."""
        with TemporaryFile(dir=folder) as spool:
            spool.writelines(values.data for _, (values,) in strips)
            spool.flush()
            shape = (*self.scene.cube.shape[:2], len(NAMES))
            return track_mapping(np.memmap(spool, np.float32, "r", shape=shape))

    def _baseline(self, values: Array) -> Baseline:
        baseline = Baseline.of(self.stim.fusion, self.tiled_cube, self.descriptors, values)
        if not len(baseline.sample):
            raise InputError(f"{self.scene.path} has no valid pixel.")
        return baseline


def write_descriptors(folder: Path, scene: Scene, names: Sequence[str], values: Array) -> None:
    with envi_writer(folder / "descriptors.hdr", "bip", header_fields(scene, names)) as append:
        append(values)


def _check_background(scene: Scene, background: Scene, baseline: Baseline) -> None:
    """Refuse a background from another sensor or in other units."""
    ours, theirs = scene.bands.wavelength_nm, background.bands.wavelength_nm
    if scene.cube.shape[2] != baseline.bands:
        raise InputError(
            f"{background.path} has {baseline.bands} bands, and {scene.path} has "
            f"{scene.cube.shape[2]}."
        )
    if ours is not None and theirs is not None and np.abs(ours - theirs).max() > MAX_SHIFT_NM:
        raise InputError(f"{background.path} and {scene.path} have different wavelengths.")
    pixels = [sample_pixels(s.cube, s.calibration, baseline.used) for s in (scene, background)]
    if all(map(len, pixels)):
        level, theirs = (np.median(level_of(values)) for values in pixels)
        if max(level / theirs, theirs / level) > MAX_LEVEL_RATIO:
            raise InputError(
                f"{scene.path} is at a level of {level:.3g} and {background.path} at {theirs:.3g}; "
                "they must be in the same units."
            )
