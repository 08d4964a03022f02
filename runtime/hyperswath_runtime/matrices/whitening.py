"""Whitening spectra by a background's covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_runtime.matrices.algebra import inverse_factor
from hyperswath_runtime.matrices.kernels import whiten
from hyperswath_runtime.matrices.layout import as_panels, lay_out_rows


@dataclass(frozen=True, eq=False)
class Whitening:
    """The transform that whitens spectra by the background's covariance plus a ridge.

    The ridge is added to the diagonal. Unlike that of `BackgroundStats.whitener`, the matrix is
    triangular, which halves the work.
    """

    mean: Array
    matrix: Array  # lower triangular
    ridge: float

    @classmethod
    def of(cls, background: BackgroundStats, share: float) -> "Whitening":
        """Build the whitening for a background, with a ridge of `share` of its mean variance."""
        bands = len(background.mean)
        # If the background has no variance, the ridge is scaled by its mean level instead, or by 1
        # if that is zero too.
        scale = np.trace(background.covariance) / bands or 1e-6 * np.square(background.mean).mean()
        ridge = share * float(scale or 1)
        inverse = inverse_factor(background.covariance + ridge * np.eye(bands), ridge)
        return cls(background.mean, inverse, ridge)

    @cached_property
    def panels(self) -> Array:
        """The matrix, as `whiten` takes it."""
        return as_panels(self.matrix)

    @cached_property
    def logdet(self) -> float:
        return float(-2 * np.log(self.matrix.diagonal()).sum())

    @cached_property
    def inverse_trace(self) -> float:
        return float(np.square(self.matrix).sum())

    def apply(self, spectra: Array, valid: Array) -> Array:
        """Whiten a tile from `lay_out` in place, and return a map of its squared lengths."""
        norms = np.empty(valid.size)
        whiten(spectra, self.panels, norms)
        return norms.reshape(valid.shape)

    def of_rows(self, rows: Array, origin: Array | None = None) -> tuple[Array, Array]:
        """Whiten (pixels, bands). Return them in the kernels' layout, and their squared lengths.

        `origin` is subtracted from them first. By default it is the mean.
        """
        spectra, valid = lay_out_rows(rows, self.mean if origin is None else origin)
        return spectra, self.apply(spectra, valid)[0]
