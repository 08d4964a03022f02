"""Anomaly scores for a scene, a tile, or some lines of either."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.errors import InputError
from hyperswath_core.model import Bands
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress, no_progress
from hyperswath_runtime.stim.baseline import Baseline, Scaling, thinned
from hyperswath_runtime.stim.descriptors import Descriptors
from hyperswath_runtime.stim.fusion import DEFAULT, Fusion
from hyperswath_runtime.stim.scene_statistics import Whitening, fit_background, fit_without_outliers
from hyperswath_runtime.stim.source import ALL, Source, check_cube


@dataclass(frozen=True, eq=False)
class Stim:
    """Holds no state, so threads may share it.

    >>> scores, baseline = stim.score(tile)  # against the tile's own statistics
    >>> baseline, _ = stim.survey(earlier_lines)
    >>> scores, _ = stim.score(lines_with_margin, baseline, slice(7, -7))  # 7 is fusion.reach
    >>> flagged = scores > baseline.threshold(1e-4)
    """

    fusion: Fusion = DEFAULT
    calibration: Calibration = field(default_factory=Calibration)
    bands: Bands = field(default_factory=Bands)  # those that it lists as bad are left out
    threads: int | None = None  # the most that one call uses; by default every core allowed
    every_descriptor: bool = False  # also one that has no weight

    def score(
        self, cube: Array, baseline: Baseline | None = None, lines: slice = ALL
    ) -> tuple[Array, Baseline]:
        """Float32 (lines, samples) scores of `cube[lines]`, and the baseline that they are against.

        The other lines serve as neighbours. With no baseline given, it is that of the whole cube.
        """
        if baseline is None:
            baseline, descriptors = self.survey(cube)
            return baseline.fuse(descriptors[lines]), baseline
        return baseline.fuse(self.describe(cube, baseline, lines)), baseline

    def survey(
        self, cube: Array, out: Array | None = None, progress: Progress = no_progress
    ) -> tuple[Baseline, Array]:
        """The baseline of a cube, and its (lines, samples, 3) descriptors, in `out` if given."""
        check_cube(cube, self.calibration)
        used = np.flatnonzero(Scene(Path(), cube, self.bands, self.calibration).usable_bands())
        used = used if len(used) else np.arange(cube.shape[2])  # in a flat tile no band varies
        source, fusion = Source(cube, self.calibration, used, self.threads), self.fusion
        guarded = fusion.kind == "default"
        whitening = Whitening.of((fit_without_outliers if guarded else fit_background)(source))
        divergence = self.every_descriptor or not guarded or fusion.weights[2] > 0
        descriptors = Descriptors(whitening, fusion.radius, guarded, divergence)
        values = descriptors.of(source, ALL, out, progress)
        scaling = Scaling.fit(fusion.kind, values)
        return Baseline(fusion, cube.shape[2], used, descriptors, scaling, thinned(values)), values

    def describe(
        self,
        cube: Array,
        baseline: Baseline,
        lines: slice = ALL,
        out: Array | None = None,
        progress: Progress = no_progress,
    ) -> Array:
        """The unscaled descriptors of `cube[lines]`, for `baseline.fuse`."""
        check_cube(cube, self.calibration)
        if cube.shape[2] != baseline.bands:
            raise InputError(
                f"The background has {baseline.bands} bands, and the data has {cube.shape[2]}."
            )
        if not len(baseline.sample):
            raise InputError("The background has no valid pixel.")
        source = Source(cube, self.calibration, baseline.used, self.threads)
        return baseline.descriptors.of(source, lines, out, progress)
