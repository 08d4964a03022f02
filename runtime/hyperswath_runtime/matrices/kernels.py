"""Kernels for covariance and whitening.

They avoid BLAS, which would start threads of its own and exceed the caller's thread limit. Its
rounding also depends on the number of threads and of rows, and so would the scores.
"""

from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.matrices.layout import FLOAT_RUN, padded
from hyperswath_runtime.simd.arrays import aligned
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import DOUBLE_LANES as LANES
from hyperswath_runtime.simd.machine import OUTPUTS as ROWS
from hyperswath_runtime.simd.machine import RUN
from hyperswath_runtime.simd.memory import Pointer, load, on_stack, spread, start_of, store
from hyperswath_runtime.simd.vectors import (
    add_products,
    double_zeros,
    fma,
    subtract,
    sum_of_lanes,
    zeros_for,
)

CHUNK = 128  # pixels that stay in the cache while every block of the scatter matrix reads them


@inlined
def _block(left: Pointer, a: Any, right: Pointer, b: Any, count: int) -> Any:
    """Compute ROWS x 2 registers of a matrix product, and return the left and right halves.

    `a` locates the block's rows in `left`, as (start, step between rows, step between terms). `b`
    locates its columns in `right`, as (start, numbers in a register, step between terms).
    """
    low = high = zeros_for(ROWS, right)
    for k in range(count):
        column = spread(ROWS, left, a[0] + k * a[2], a[1])
        low = add_products(low, load(1, right, b[0] + k * b[2], 0), column)
        high = add_products(high, load(1, right, b[0] + k * b[2] + b[1], 0), column)
    return low, high


@kernel
def add_scatter(values: Array, chunk: Array, origin: Array, sums: Array, scatter: Array) -> int:
    """Add the valid spectra to `sums`, and their outer products to `scatter`'s lower triangle.

    Return the number of valid spectra. Their mean, rounded to float32, is stored in `origin` and
    subtracted from all, so that a constant band has a variance of exactly zero. `chunk` comes from
    `scatter_chunk`, and `scatter` is as wide as that.
    """
    bands, total, count = len(origin), 0, 0
    origin[:] = 0
    for pixel in range(len(values)):
        if not np.isnan(values[pixel, 0]):
            total += 1
            _add_to(origin, values[pixel])
    for band in range(bands):
        mean = np.float32(origin[band] / max(total, 1))
        sums[band] += origin[band] - total * np.float64(mean)
        origin[band] = mean
    chunk[:, bands:] = 0
    for pixel in range(len(values)):
        spectrum, target = values[pixel], chunk[count]
        if not np.isnan(spectrum[0]):
            for band in range(bands):
                target[band] = spectrum[band] - origin[band]
            count += 1
        if count == CHUNK or pixel == len(values) - 1:
            _add_chunk(chunk, count, scatter)
            count = 0
    return total


def scatter_chunk(bands: int, dtype: type) -> Array:
    """Return scratch memory for `add_scatter`, which multiplies in the precision of `dtype`."""
    return aligned(CHUNK + ROWS, padded(bands, FLOAT_RUN), dtype=dtype)


@inlined
def _add_to(target: Array, source: Array) -> None:
    for i in range(len(source)):
        target[i] += source[i]


@inlined
def _add_chunk(chunk: Array, count: int, scatter: Array) -> None:
    x, width, lanes = start_of(chunk), chunk.shape[1], 8 * LANES // chunk.itemsize
    for column in range(0, width, 2 * lanes):
        for row in range(column, width, ROWS):
            low, high = _block(x, (row, 1, width), x, (column, lanes, width), count)
            store(low, x, CHUNK * width, width)
            store(high, x, CHUNK * width + lanes, width)
            for i in range(ROWS):
                out, at = start_of(scatter), (row + i) * width + column
                for j in range(2 * lanes):
                    out[at + j] += x[(CHUNK + i) * width + j]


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

    The matrix comes from `as_panels`. The products are in float32, which is ample for a whitening
    with a ridge.
    """
    width, wide = spectra.shape[1], panels.shape[1]
    x, w, given, found = (
        start_of(spectra),
        start_of(panels),
        on_stack(ROWS * wide),
        on_stack(ROWS * wide),
    )
    for k in range(ROWS * wide):
        given[k] = 0
    for first in range(0, len(norms), ROWS):
        for i in range(ROWS):
            for band in range(width):
                given[i * wide + band] = x[(first + i) * width + band]
        for column in range(0, wide, FLOAT_RUN):
            place = column * wide, RUN, FLOAT_RUN
            low, high = _block(given, (0, wide, 1), w, place, min(column + FLOAT_RUN, width))
            store(low, found, column, wide)
            store(high, found, column + RUN, wide)
        for i in range(min(ROWS, len(norms) - first)):
            at, total = (first + i) * width, double_zeros(1)
            for band in range(width):
                x[at + band] = found[i * wide + band]
            for band in range(at, at + width, LANES):
                values = load(1, x, band, 0)
                total = fma(values, values, total)
            norms[first + i] = sum_of_lanes(total)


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
        factor,
        (top * size + first, 1, size),
        target,
        (top * size + column, LANES, size),
        first - top,
    )
    to = first * size + column
    store(subtract(load(ROWS, target, to, size), low), target, to, size)
    store(subtract(load(ROWS, target, to + LANES, size), high), target, to + LANES, size)


@inlined
def _subtract_multiple(target: Array, ratio: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] -= ratio * source[i]
