"""Covariance and whitening. BLAS would start threads of its own, past the caller's cap."""

from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.simd.jit import kernel, step
from hyperswath_runtime.simd.machine import DOUBLE_LANES as LANES
from hyperswath_runtime.simd.machine import OUTPUTS as ROWS
from hyperswath_runtime.simd.memory import Pointer, load, spread, start_of, store
from hyperswath_runtime.simd.vectors import add, add_products, double_zeros, fma, sum_of_lanes
from hyperswath_runtime.stim.layout import RUN

CHUNK = 128  # pixels that stay in the cache while every block of the scatter matrix reads them


@step
def _block(left: Pointer, a: Any, right: Pointer, b: Any, count: int) -> Any:
    """A ROWS x RUN block of a matrix product, as its two halves.

    `a` is (start, step between rows, step between terms), and `b` is (start, step between terms).
    """
    low = high = double_zeros(ROWS)
    for k in range(count):
        column = spread(ROWS, left, a[0] + k * a[2], a[1])
        low = add_products(low, load(1, right, b[0] + k * b[1], 0), column)
        high = add_products(high, load(1, right, b[0] + k * b[1] + LANES, 0), column)
    return low, high


@kernel
def add_scatter(spectra: Array, scatter: Array, sums: Array) -> None:
    """Add spectra' spectra to the lower triangle of `scatter`, and their sum to `sums`."""
    x, out, width = start_of(spectra), start_of(scatter), spectra.shape[1]
    for first in range(0, len(spectra), CHUNK):
        at, count = first * width, min(CHUNK, len(spectra) - first)
        for column in range(0, width, RUN):
            total = load(2, start_of(sums), column, LANES)
            for k in range(count):
                total = add(total, load(2, x, at + k * width + column, LANES))
            store(total, start_of(sums), column, LANES)
            for row in range(column, width, ROWS):
                low, high = _block(x, (at + row, 1, width), x, (at + column, width), count)
                to = row * width + column
                store(add(low, load(ROWS, out, to, width)), out, to, width)
                store(add(high, load(ROWS, out, to + LANES, width)), out, to + LANES, width)


@kernel
def whiten(spectra: Array, panels: Array, norms: Array) -> None:
    """Multiply `spectra` by an upper triangular matrix, and give each product's squared length.

    The matrix comes as (panels, rows, RUN). The last bands go first, so that it works in place.
    """
    x, w, width = start_of(spectra), start_of(panels), spectra.shape[1]
    for first in range(0, len(norms), ROWS):
        at = first * width
        for column in range(width - RUN, -1, -RUN):
            low, high = _block(x, (at, width, 1), w, (column * width, RUN), column + RUN)
            store(low, x, at + column, width)
            store(high, x, at + column + LANES, width)
        for pixel in range(first, min(first + ROWS, len(norms))):
            total = double_zeros(1)
            for band in range(pixel * width, (pixel + 1) * width, LANES):
                values = load(1, x, band, 0)
                total = fma(values, values, total)
            norms[pixel] = sum_of_lanes(total)


@kernel
def invert_factor(matrix: Array, inverse: Array, least: float) -> None:
    """Turn the identity `inverse` into that of the Cholesky factor of `matrix`, which is spoilt.

    `least` is a lower bound on the matrix's eigenvalues.
    """
    for k in range(len(matrix)):
        pivot = max(matrix[k, k], least)
        for row in range(k + 1, len(matrix)):
            ratio = matrix[k, row] / pivot
            _take_away(matrix[row, row:], ratio, matrix[k, row:])
            _take_away(inverse[row, : k + 1], ratio, inverse[k, : k + 1])
        for column in range(k + 1):
            inverse[k, column] /= np.sqrt(pivot)


@step
def _take_away(target: Array, ratio: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] -= ratio * source[i]
