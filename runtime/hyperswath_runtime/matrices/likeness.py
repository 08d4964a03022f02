"""Measuring how like some targets a spectrum is, once the ground has been whitened."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.matrices.whitening import Whitening
from hyperswath_runtime.simd.arrays import aligned_floats
from hyperswath_runtime.simd.dense import dense, in_blocks
from hyperswath_runtime.simd.jit import kernel
from hyperswath_runtime.simd.machine import LANES, OUTPUTS, PARTS, TILE
from hyperswath_runtime.simd.memory import address_of, floats_at, load, start_of, store
from hyperswath_runtime.simd.vectors import add, filled, fma, if_less, square_root

TINY = 1e-9  # added to lengths, so that none is zero
VETO = np.float32(-2)  # which no cosine can be
LEAST_RIVAL_COSINE = 0.5


class Likeness:
    """Measures spectra against the exemplars, the target spectra that training left.

    `classes` gives each exemplar's class, in ascending order. `rivals` are exemplars of ground that
    is no target. A spectrum that is more like one of them than like a class gets VETO for it.
    """

    def __init__(
        self, whitening: Whitening, exemplars: Array, classes: Array, rivals: Array | None = None
    ) -> None:
        self._has_rivals = rivals is not None
        if rivals is not None:  # they are measured as one more class
            exemplars = np.concatenate([exemplars, rivals])
            classes = np.concatenate([classes, np.full(len(rivals), classes[-1] + 1)])
        self._mean = whitening.mean.astype(np.float32)
        self._whitener = _layer(whitening.matrix)
        self._classes = np.array(classes, np.int64)
        directions, squares = whitening.of_rows(exemplars, np.zeros_like(whitening.mean))
        lengths = np.sqrt(squares)[:, None] + TINY
        self._directions = _layer(directions[: len(exemplars), : len(self._mean)] / lengths)

    def __call__(self, spectra: Array) -> tuple[Array, Array]:
        """Return the cosine to each class's nearest exemplar, and the whitened length.

        `spectra` is (pixels, bands), and the results are (pixels, classes) and (pixels,).
        """
        return self._compare(spectra, self._mean)

    def of_differences(self, differences: Array) -> Array:
        """Return the cosines for spectra that have had their own background subtracted."""
        return self._compare(differences, np.zeros_like(self._mean))[0]

    def _compare(self, spectra: Array, origin: Array) -> tuple[Array, Array]:
        cosines = np.empty((len(spectra), self._classes[-1] + 1), np.float32)
        lengths, rows = (
            np.empty(len(spectra), np.float32),
            np.ascontiguousarray(spectra, np.float32),
        )
        _measure(rows, origin, self._whitener, self._directions, self._classes, cosines, lengths)
        if self._has_rivals:
            cosines, rival = cosines[:, :-1], cosines[:, -1:]
            cosines = np.where(rival > np.maximum(cosines, LEAST_RIVAL_COSINE), VETO, cosines)
        return cosines, lengths


def _layer(weights: Array) -> Array:
    """Pack (units, inputs) for `dense`, with biases of zero."""
    layer = np.zeros((len(weights), 1 + weights.shape[1]), np.float32)
    layer[:, 1:] = weights
    return aligned_floats(in_blocks(layer))


@kernel
def _measure(
    spectra: Array,
    origin: Array,
    whitener: Array,
    directions: Array,
    classes: Array,
    cosines: Array,
    lengths: Array,
) -> None:
    """Fill `cosines` and `lengths`, a tile of pixels at a time."""
    bands, rows = len(origin), max(len(origin), len(classes)) + OUTPUTS
    scratch = np.zeros((2 * rows + 1) * TILE + 16, np.float32)
    at = (address_of(start_of(scratch)) + 63) // 64 * 64
    # The products with the exemplars take the place of the centred spectra.
    centred = products = floats_at(at)
    whitened, length = floats_at(at + 4 * rows * TILE), floats_at(at + 8 * rows * TILE)
    for first in range(0, len(spectra), TILE):
        count = min(TILE, len(spectra) - first)
        for lane in range(count):
            spectrum = spectra[first + lane]
            for k in range(bands):
                centred[k * TILE + lane] = spectrum[k] - origin[k]
        for unit in range(0, bands, OUTPUTS):
            terms = range(min(unit + OUTPUTS, bands))  # the matrix is triangular
            dense(centred, terms, bands, start_of(whitener), whitened, unit, None)
        squares = filled(PARTS, 0.0)
        for k in range(bands):
            row = load(PARTS, whitened, k * TILE, LANES)
            squares = fma(row, row, squares)
        store(add(square_root(squares), TINY), length, 0, LANES)
        for unit in range(0, len(classes), OUTPUTS):
            dense(whitened, range(bands), bands, start_of(directions), products, unit, None)
        best = filled(PARTS, -np.inf)
        for k in range(len(classes)):
            row = load(PARTS, products, k * TILE, LANES)
            best = if_less(best, row, row, best)
            if k + 1 == len(classes) or classes[k + 1] != classes[k]:
                store(best, products, k * TILE, LANES)
                for lane in range(count):
                    cosines[first + lane, classes[k]] = products[k * TILE + lane] / length[lane]
                best = filled(PARTS, -np.inf)
        for lane in range(count):
            lengths[first + lane] = length[lane]
    scratch[0] = 0  # which keeps `scratch` allocated while its address is in use
