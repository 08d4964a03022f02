"""Kernels for covariance and whitening.

They avoid BLAS, which would start threads of its own and exceed the caller's thread limit. Its
rounding also depends on the number of threads and of rows, and so would the scores.
"""

from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import DOUBLE_LANES as LANES
from hyperswath_runtime.simd.machine import OUTPUTS as ROWS
from hyperswath_runtime.simd.machine import RUN
from hyperswath_runtime.simd.memory import Pointer, load, spread, start_of, store
from hyperswath_runtime.simd.vectors import (
    add,
    add_products,
    double_zeros,
    fma,
    subtract,
    sum_of_lanes,
)

CHUNK = 128  # pixels that stay in the cache while every block of the scatter matrix reads them


@inlined
def _block(left: Pointer, a: Any, right: Pointer, b: Any, count: int) -> Any:
    """Compute a ROWS x RUN block of a matrix product, and return its left and right halves.

    `a` locates the block's rows in `left`, as (start, step between rows, step between terms). `b`
    locates its columns in `right`, as (start, step between terms).
    """
    low = high = double_zeros(ROWS)
    for k in range(count):
        column = spread(ROWS, left, a[0] + k * a[2], a[1])
        low = add_products(low, load(1, right, b[0] + k * b[1], 0), column)
        high = add_products(high, load(1, right, b[0] + k * b[1] + LANES, 0), column)
    return low, high


@kernel
def add_scatter(values: Array, chunk: Array, origin: Array, sums: Array, scatter: Array) -> int:
    """Add the valid spectra to `sums`, and their outer products to `scatter`'s lower triangle.

    Return the number of valid spectra. The first of them is stored in `origin` and subtracted from
    all, so that a constant band has a variance of exactly zero. `chunk` is scratch memory of shape
    (CHUNK, padded bands).
    """
    chunk[:, len(origin) :] = 0
    total = count = 0
    for pixel in range(len(values)):
        spectrum, target = values[pixel], chunk[count]
        if not np.isnan(spectrum[0]):
            for band in range(0 if total else len(origin)):
                origin[band] = spectrum[band]
            for band in range(len(origin)):
                target[band] = spectrum[band] - origin[band]
            total, count = total + 1, count + 1
        if count == len(chunk) or pixel == len(values) - 1:
            _add_chunk(chunk, count, sums, scatter)
            count = 0
    return total


@inlined
def _add_chunk(chunk: Array, count: int, sums: Array, scatter: Array) -> None:
    x, out, width = start_of(chunk), start_of(scatter), chunk.shape[1]
    for column in range(0, width, RUN):
        total = load(2, start_of(sums), column, LANES)
        for k in range(count):
            total = add(total, load(2, x, k * width + column, LANES))
        store(total, start_of(sums), column, LANES)
        for row in range(column, width, ROWS):
            low, high = _block(x, (row, 1, width), x, (column, width), count)
            to = row * width + column
            store(add(low, load(ROWS, out, to, width)), out, to, width)
            store(add(high, load(ROWS, out, to + LANES, width)), out, to + LANES, width)


@kernel
def pool_moments(
    total: float, mean: Array, scatter: Array, count: int, origin: Array, sums: Array, added: Array
) -> float:
    """Merge `count` more pixels into `mean` and `scatter`'s lower triangle; return the new total.

    `origin`, `sums` and `added` (the new pixels' scatter) are the outputs of `add_scatter`.
    """
    if not count:
        return total
    share, gap = count / (total + count), np.empty(len(mean))
    for row in range(len(mean)):
        gap[row] = origin[row] + sums[row] / count - mean[row]
        mean[row] += share * gap[row]
        within, between = sums[row] / count, total * share * gap[row]
        for k in range(row + 1):
            scatter[row, k] += added[row, k] - within * sums[k] + between * gap[k]
    return total + count


@kernel
def whiten(spectra: Array, panels: Array, norms: Array) -> None:
    """Multiply `spectra` in place by an upper triangular matrix; write squared lengths to `norms`.

    The matrix comes as (panels, rows, RUN), where a panel is RUN columns. The last bands are
    computed first, so that no input is overwritten while it is still needed.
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
    """Compute the inverse of the Cholesky factor of `matrix`, overwriting `matrix` on the way.

    Both are padded to a multiple of RUN. `inverse` must start as the identity, and receives the
    result. `least` is a lower bound on the matrix's eigenvalues.
    """
    size, upper, lower = len(matrix), start_of(matrix), start_of(inverse)
    for first in range(0, size, ROWS):
        # Take all the finished rows off the next ROWS rows, and then finish those one by one.
        for column in range(first // RUN * RUN, size, RUN):
            _subtract_rows(upper, upper, size, 0, first, column)
        for column in range(0, first, RUN):
            _subtract_rows(upper, lower, size, column, first, column)
        for k in range(first, first + ROWS):
            scale = 1 / np.sqrt(max(matrix[k, k], least))
            for column in range(k, size):
                matrix[k, column] *= scale
            for column in range(k + 1):
                inverse[k, column] *= scale
            for row in range(k + 1, first + ROWS):
                _subtract_multiple(matrix[row, row:], matrix[k, row], matrix[k, row:])
                _subtract_multiple(inverse[row, : k + 1], matrix[k, row], inverse[k, : k + 1])


@inlined
def _subtract_rows(
    factor: Pointer, target: Pointer, size: int, top: int, first: int, column: int
) -> None:
    """Subtract multiples of the rows from `top` to `first` from the block at (first, column).

    The multiples are in the columns of `factor` from `first` on.
    """
    low, high = _block(
        factor, (top * size + first, 1, size), target, (top * size + column, size), first - top
    )
    to = first * size + column
    store(subtract(load(ROWS, target, to, size), low), target, to, size)
    store(subtract(load(ROWS, target, to + LANES, size), high), target, to + LANES, size)


@inlined
def _subtract_multiple(target: Array, ratio: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] -= ratio * source[i]
