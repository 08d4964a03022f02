"""The second stage, which compares candidates with the marked targets on the flight's ground."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import TargetKind
from hyperswath_runtime.matrices.kernels import multiply
from hyperswath_runtime.matrices.layout import as_panels, lay_out_rows, padded
from hyperswath_runtime.matrices.whitening import Whitening

TINY = 1e-9  # added to lengths, so that none is zero


@dataclass(frozen=True)
class Weights:
    """How the second stage scores one kind of target."""

    ridge: float  # of the flight's covariance, as a share of its mean variance
    cosine: float  # log-odds for a cosine of 1
    length: float  # log-odds for each factor of e in whitened length


WEIGHTS: dict[TargetKind, Weights] = {
    # Look-alikes are usually strong and a little off in angle, so length counts against a pixel.
    "alike": Weights(1e-6, 25, -1.6),
    "unlike": Weights(1e-6, 1, 4),
    # A crop differs from other crops in broad shapes, and a large ridge keeps the noise out.
    "patch": Weights(1e-1, 25, 0),
}


class Likeness:
    """Measures spectra against the exemplars, the target spectra that training left."""

    def __init__(self, whitening: Whitening, exemplars: Array, classes: Array) -> None:
        self._whitening, self._count = whitening, len(exemplars)
        self._class_starts = np.flatnonzero(np.diff(classes, prepend=-1))
        whitened, lengths = self._whitened(exemplars, np.zeros_like(whitening.mean))
        self._panels = as_panels(whitened[: len(exemplars)] / lengths[:, None])

    def __call__(self, spectra: Array) -> tuple[Array, Array]:
        """Return the cosine to each class's nearest exemplar, and the whitened length.

        `spectra` is (pixels, bands), and the results are (pixels, classes) and (pixels,).
        """
        return self._compare(spectra, self._whitening.mean)

    def of_differences(self, differences: Array) -> Array:
        """Return the cosines for spectra that have had their own background subtracted."""
        return self._compare(differences, np.zeros_like(self._whitening.mean))[0]

    def _compare(self, spectra: Array, origin: Array) -> tuple[Array, Array]:
        whitened, lengths = self._whitened(spectra, origin)
        products = np.empty((len(whitened), padded(self._count)))
        multiply(whitened, len(spectra), self._panels, products)
        best = np.maximum.reduceat(products[: len(spectra), : self._count], self._class_starts, 1)
        return best / lengths[:, None], lengths

    def _whitened(self, spectra: Array, origin: Array) -> tuple[Array, Array]:
        whitened, valid = lay_out_rows(spectra, origin)
        return whitened, np.sqrt(self._whitening.apply(whitened, valid)[0]) + TINY


@dataclass(frozen=True, eq=False)
class SecondStage:
    likeness: Likeness
    weights: Weights
    usual_length: float
    gate: Array

    def candidates(self, first: Array) -> Array:
        """Return the indices of the rows of (pixels, classes) that the second stage may raise."""
        # Class by class: NumPy is slow along a short last axis.
        over = [first[:, k] > start for k, start in enumerate(self.gate[0])]
        return np.flatnonzero(np.logical_or.reduce(over))

    def fade(self, first: Array) -> Array:
        """Return how much the second stage counts, from 0 to 1, at these first scores."""
        start, full = self.gate
        return np.asarray(((first - start) / np.maximum(full - start, TINY)).clip(0, 1))

    def __call__(self, spectra: Array, first: Array) -> Array:
        """Return the final scores of (pixels, bands) that have had their gains applied."""
        cosines, lengths = self.likeness(spectra)
        for_length = self.weights.length * np.log(lengths / self.usual_length)
        evidence = self.weights.cosine * cosines + for_length[:, None]
        return np.asarray(first + self.fade(first) * evidence.clip(0), np.float32)
