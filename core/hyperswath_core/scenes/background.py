"""The background's mean and covariance, which whitening and the classical detectors share."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array

RIDGE = 1e-4
MAD_TO_SIGMA = 1.4826  # standard deviation / median absolute deviation, for normal data


@dataclass(frozen=True, eq=False)
class BackgroundStats:
    mean: Array
    covariance: Array

    @classmethod
    def fit(cls, pixels: Array) -> "BackgroundStats":
        """Fit to (..., bands) pixels, leaving out those with a value that is not finite."""
        pixels = pixels.reshape(-1, pixels.shape[-1])
        pixels = pixels[np.isfinite(pixels).all(1)].astype(np.float64)
        return cls(pixels.mean(0), np.atleast_2d(np.cov(pixels.T)))

    def whitener(self, ridge: float = RIDGE) -> Array:
        """Return the matrix W for which `(x - mean) @ W` has about unit covariance.

        `ridge` times the mean eigenvalue is added to each eigenvalue first.
        """
        values, vectors = np.linalg.eigh(self.covariance)
        return np.asarray(vectors / np.sqrt(values.clip(0) + ridge * values.mean()))
