"""Small pieces of linear algebra on plain arrays, built on the kernels."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.matrices.kernels import add_scatter, invert_factor, scatter_chunk
from hyperswath_runtime.matrices.layout import padded


def moments(rows: Array, dtype: type) -> tuple[int, Array, Array, Array]:
    """Return the count, origin, sums and scatter that `add_scatter` finds for (pixels, bands)."""
    chunk = scatter_chunk(bands := rows.shape[1], dtype)
    origin, sums, lower = np.zeros(bands), np.zeros(bands), np.zeros((chunk.shape[1],) * 2)
    count = add_scatter(np.ascontiguousarray(rows, np.float32), chunk, origin, sums, lower)
    return count, origin, sums, lower


def mean_and_scatter(rows: Array) -> tuple[Array, Array]:
    """Return the rows' mean, and `x.T @ x` for `x = rows - mean`.

    The rows and the mean are rounded to float32, and the products are in float64.
    """
    _, mean, _, lower = moments(rows, np.float64)
    return mean, symmetric(lower[: len(mean), : len(mean)])


def scatter(rows: Array, origin: Array | float = 0.0) -> Array:
    """Return `x.T @ x` for `x = rows - origin`. The rows are rounded to float32."""
    count, mean, sums, lower = moments(rows, np.float64)
    moved = np.outer(sums + count / 2 * (mean - origin), mean - origin)
    return np.asarray(symmetric(lower[: len(mean), : len(mean)]) + moved + moved.T)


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
