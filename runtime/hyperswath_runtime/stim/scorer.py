"""Anomaly scores for a scene, a tile, or some lines of either."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.matrices.whitening import Whitening
from hyperswath_runtime.stim.baseline import Baseline
from hyperswath_runtime.stim.descriptors import Descriptors
from hyperswath_runtime.stim.fusion import DEFAULT, Fusion
from hyperswath_runtime.stim.scene_statistics import fit_background, fit_without_outliers
from hyperswath_runtime.stim.tiled_cube import ALL, TiledCube, check_cube
from hyperswath_runtime.stim.window_kernels import RIDGE


@dataclass(frozen=True, eq=False)
class Stim:
    """The STIM anomaly detector. It holds only settings, so threads may share it.

    >>> scores, baseline = stim.score(tile)  # against the tile's own statistics
    >>> baseline, _ = stim.survey(earlier_lines)
    >>> scores, _ = stim.score(lines_with_margin, baseline, slice(7, -7))  # 7 is fusion.reach
    >>> flagged = scores > baseline.threshold(1e-4)
    """

    fusion: Fusion = DEFAULT
    calibration: Calibration = field(default_factory=Calibration)
    bands: Bands = field(default_factory=Bands)  # bands that are listed as bad are left out
    threads: int | None = None  # the most that one call uses; by default every core allowed
    every_descriptor: bool = False  # whether to compute the divergence even if its weight is 0

    def score(
        self, cube: Array, baseline: Baseline | None = None, lines: slice = ALL
    ) -> tuple[Array, Baseline]:
        """Return the float32 (lines, samples) scores of `cube[lines]`, and the baseline used.

        The cube's other lines serve only as neighbours. If no baseline is given, one is fitted to
        the whole cube.
        """
        if baseline is None:
            baseline, descriptors = self.survey(cube)
            return baseline.fuse(descriptors[lines]), baseline
        return baseline.fuse(self.describe(cube, baseline, lines)), baseline

    def survey(self, cube: Array) -> tuple[Baseline, Array]:
        """Fit a baseline to a cube, and return it with the (lines, samples, 3) descriptors."""
        used, mean, covariance = self.statistics(cube)
        tiled_cube = TiledCube(cube, self.calibration, used, self.threads)
        descriptors = self.descriptors(mean, covariance)
        values = descriptors.of(tiled_cube, ALL)
        return Baseline.of(self.fusion, tiled_cube, descriptors, values), values

    def statistics(self, cube: Array) -> tuple[Array, Array, Array]:
        """Return the indices of the bands to use, and their mean and covariance."""
        check_cube(cube, self.calibration)
        used = np.flatnonzero(Scene(Path(), cube, self.bands, self.calibration).usable_bands())
        used = used if len(used) else np.arange(cube.shape[2])  # in a flat tile no band varies
        fit = fit_without_outliers if self.fusion.kind == "default" else fit_background
        background = fit(TiledCube(cube, self.calibration, used, self.threads))
        return used, background.mean, background.covariance

    def descriptors(self, mean: Array, covariance: Array) -> Descriptors:
        """Return the object that computes descriptors against a background with these moments."""
        fusion, guarded = self.fusion, self.fusion.kind == "default"
        divergence = self.every_descriptor or not guarded or fusion.weights[2] > 0
        whitening = Whitening.of(BackgroundStats(mean, covariance), RIDGE)
        return Descriptors(whitening, fusion.radius, guarded, divergence)

    def describe(self, cube: Array, baseline: Baseline, lines: slice = ALL) -> Array:
        """Return the unscaled descriptors of `cube[lines]`, which `baseline.fuse` can score."""
        check_cube(cube, self.calibration)
        if cube.shape[2] != baseline.bands:
            raise InputError(
                f"The background has {baseline.bands} bands, and the data has {cube.shape[2]}."
            )
        if not len(baseline.sample):
            raise InputError("The background has no valid pixel.")
        tiled_cube = TiledCube(cube, self.calibration, baseline.used, self.threads)
        return baseline.descriptors.of(tiled_cube, lines)
