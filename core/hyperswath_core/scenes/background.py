"""The background's mean and covariance, which whitening and the classical detectors share."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array

RIDGE = 1e-4
MAD_TO_SIGMA = 1.4826  # a normal distribution's deviation over its median absolute deviation


@dataclass(frozen=True, eq=False)
class BackgroundStats:
    mean: Array
    covariance: Array

    @classmethod
    def fit(cls, pixels: Array) -> "BackgroundStats":
        """From (..., bands); pixels with NaN are left out."""
        pixels = pixels.reshape(-1, pixels.shape[-1])
        pixels = pixels[np.isfinite(pixels).all(1)].astype(np.float64)
        return cls(pixels.mean(0), np.atleast_2d(np.cov(pixels.T)))

    def whitener(self, ridge: float = RIDGE) -> Array:
        """W such that (x - mean) W is white, with `ridge` times the mean eigenvalue added."""
        values, vectors = np.linalg.eigh(self.covariance)
        return np.asarray(vectors / np.sqrt(values.clip(0) + ridge * values.mean()))
