"""Small pieces of linear algebra on plain arrays, built on the kernels."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.matrices.kernels import CHUNK, add_scatter, invert_factor
from hyperswath_runtime.matrices.layout import padded
from hyperswath_runtime.simd.arrays import aligned


def scatter(rows: Array, origin: Array | None = None) -> Array:
    """Return `x.T @ x` for `x = rows - origin`, leaving out the rows that begin with NaN.

    The rows are rounded to float32, and the sums are in float64.
    """
    bands, width = rows.shape[1], padded(rows.shape[1])
    first, sums, lower = np.zeros(bands), np.zeros(width), np.zeros((width, width))
    count = add_scatter(
        np.ascontiguousarray(rows, np.float32), aligned(CHUNK, width), first, sums, lower
    )
    # The kernel has subtracted the first row instead of the origin.
    shift = first if origin is None else first - origin
    moved = np.outer(sums[:bands] + count / 2 * shift, shift)
    return np.asarray(symmetric(lower[:bands, :bands]) + moved + moved.T)


def symmetric(lower: Array) -> Array:
    """Return the symmetric matrix that has the lower triangle of `lower`."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def inverse_factor(matrix: Array, least: float) -> Array:
    """Return the inverse of a matrix's Cholesky factor. No eigenvalue may be below `least`."""
    size = len(matrix)
    whole, inverse = np.eye(padded(size)), np.eye(padded(size))
    whole[:size, :size] = matrix
    invert_factor(whole, inverse, least)
    return inverse[:size, :size]


def solve(matrix: Array, vector: Array, least: float) -> Array:
    """Solve `matrix @ x = vector` for a symmetric matrix with no eigenvalue below `least`."""
    inverse = inverse_factor(matrix, least)
    return np.asarray(np.einsum("ij,i", inverse, np.einsum("ij,j", inverse, vector)))
