"""Small pieces of linear algebra on plain arrays, built on the kernels."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.matrices.kernels import CHUNK, add_scatter, invert_factor
from hyperswath_runtime.matrices.layout import aligned, padded


def scatter(rows: Array) -> Array:
    """Return `rows.T @ rows`. The rows are rounded to float32, and the sums are in float64."""
    bands, width = rows.shape[1], padded(rows.shape[1])
    # The kernel subtracts the first row from all the others, so that row is zero.
    values = np.concatenate([np.zeros((1, bands), np.float32), rows], dtype=np.float32)
    lower = np.zeros((width, width))
    add_scatter(values, aligned(CHUNK, width), np.zeros(bands), np.zeros(width), lower)
    return symmetric(lower[:bands, :bands])


def symmetric(lower: Array) -> Array:
    """Return the symmetric matrix that has the lower triangle of `lower`."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def inverse_factor(matrix: Array, least: float) -> Array:
    """Return the inverse of a matrix's Cholesky factor. No eigenvalue may be below `least`."""
    inverse = np.eye(len(matrix))
    invert_factor(np.array(matrix, np.float64, order="C"), inverse, least)
    return inverse


def solve(matrix: Array, vector: Array, least: float) -> Array:
    """Solve `matrix @ x = vector` for a symmetric matrix with no eigenvalue below `least`."""
    inverse = inverse_factor(matrix, least)
    return np.asarray(np.einsum("ij,i", inverse, np.einsum("ij,j", inverse, vector)))
