"""Finding the gain of each band that makes a flight's ground look most like the training ground."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_runtime.matrices.algebra import scatter, solve
from hyperswath_runtime.matrices.whitening import Whitening

RIDGE = 1e-4  # of the training covariance, as a share of its mean variance
ROUNDS = 3
# How firmly the gains are held to their mean. Without this, other ground passes for other light.
STIFFNESS = 300.0
FREEDOM = 3  # degrees, of the Student's t distribution that the training ground is taken to follow


class GainFitter:
    """Fits gains `g` by reweighted Newton steps that raise, over the spectra `x`,

    mean(log t(g * x)) + sum(log g) - STIFFNESS * |g / mean(g) - 1|^2 / 2.

    The heavy tails of t keep targets and unfamiliar ground from pulling on the gains.
    """

    def __init__(self, training: BackgroundStats) -> None:
        self._whitening = whitening = Whitening.of(training, RIDGE)
        self._precision = np.einsum("ki,kj->ij", whitening.matrix, whitening.matrix)
        self._pull = np.einsum("ij,j", self._precision, training.mean)

    def __call__(self, spectra: Array) -> Array:
        """Return float32 (bands,) gains for valid (pixels, bands)."""
        count, bands = spectra.shape
        level = np.abs(self._whitening.mean).sum() / np.abs(spectra.mean(0, np.float64)).sum()
        x, gains = level * spectra.astype(np.float64), np.ones(bands)
        stiffness = STIFFNESS * (np.eye(bands) - 1 / bands)
        for _ in range(ROUNDS):
            _, distances = self._whitening.of_rows(gains * x)
            weights = (FREEDOM + bands) / (FREEDOM + distances) / count
            curvature = self._precision * scatter(x * np.sqrt(weights)[:, None])
            curvature += stiffness / gains.mean() ** 2
            slope = self._pull * np.einsum("i,ij", weights, x) + 1 / gains
            slope -= np.einsum("ij,j", curvature, gains)
            step = solve(curvature + np.diag(gains**-2), slope, gains.max() ** -2)
            gains = np.maximum(gains + step, gains / 2)
        return np.asarray(level * gains, np.float32)
