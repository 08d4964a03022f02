"""Lengths and directions of NumPy vectors, which lie along the last axis."""

import numpy as np

from hyperswath_core.arrays import Array


def length(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...b,...b->...", vectors, vectors)))


def unit(vectors: Array) -> Array:
    """Scale each vector to a length of 1. A zero vector stays zero."""
    return np.asarray(vectors / length(vectors).clip(1e-30)[..., None])
