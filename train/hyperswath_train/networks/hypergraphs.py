"""The spatial and spectral hypergraphs of a batch of bags (Eqs. 10 to 15).

A bag is a 5 x 5 patch of pixels. Each pixel is the centre of one hyperedge, which is a weighted set
of its neighbours: by position in the spatial hypergraph, and by learned embedding in the spectral
one. An incidence matrix holds those weights as (bags, hyperedges, pixels), the transpose of the
paper's H. An invalid pixel is alone in its own hyperedge and is in no other.
"""

import torch
from torch import Tensor

from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE


def squared_distances(x: Tensor, valid: Tensor) -> Tensor:
    """Return the squared distances between the pixels of each bag, (bags, pixels, pixels).

    `x` is (bags, pixels, features). `valid` is (bags, pixels, 1), and holds 1 or 0.
    """
    # Subtract the valid pixels' mean, or FP32 loses small distances in |a|^2 + |b|^2 - 2ab.
    x = x - _row(valid) @ x / valid.sum(-2, keepdim=True).clamp(min=1)
    norms = (x * x).sum(-1, keepdim=True)
    return (norms + norms.transpose(-1, -2) - 2 * x @ x.transpose(-1, -2)).clamp(min=0)


def nearest(distances: Tensor, neighbours: int) -> Tensor:
    """Return 1 for a centre, its nearest neighbours and any that tie with the last, else 0.

    Real bags hold duplicate pixels, among which top-k would choose by rounding error. Beyond the
    ties, membership falls to 0 along a short ramp, so that rounding cannot flip it there either.
    """
    last = distances.topk(neighbours + 1, largest=False).values[..., -1:]
    slack = 2e-3 * last + 1e-4
    return (2 - (distances - last) / slack).clamp(0, 1)


def spatial_kernel(neighbours: int, sigma_r: float) -> Tensor:
    """Return the factor of the spatial weights (Eq. 10) that depends only on position.

    It is the same for every bag, and its shape is (pixels, pixels).
    """
    side = torch.arange(BAG_SIDE, dtype=torch.float32)
    positions = torch.cartesian_prod(side, side)
    distances = (positions[:, None] - positions).square().sum(2)
    return nearest(distances, neighbours) * torch.exp(-distances / (2 * sigma_r**2))


def spatial_incidence(distances: Tensor, valid: Tensor, kernel: Tensor, sigma_x: float) -> Tensor:
    """Return the spatial incidence matrix (Eq. 10): `kernel` times spectral similarity.

    `distances` are the squared distances between spectra.
    """
    return _isolate_invalid(kernel * _gaussian(distances, sigma_x), valid)


def spectral_incidence(distances: Tensor, valid: Tensor, neighbours: int, sigma_h: float) -> Tensor:
    """Return the spectral incidence matrix (Eq. 13): Gaussian weights of the nearest pixels.

    `distances` are the squared distances between embeddings.
    """
    weights = _gaussian(distances, sigma_h)
    weights = weights * nearest(distances + 1e30 * (1 - _row(valid)), neighbours)
    return _isolate_invalid(weights, valid)


def propagation(incidence: Tensor) -> Tensor:
    """Return the degree-normalised operator that spreads features along hyperedges (Eq. 14).

    Every hyperedge has the weight 1, so the paper's W is the identity.
    """
    edge_degree, node_degree = incidence.sum(-1, keepdim=True), incidence.sum(-2, keepdim=True)
    half = incidence * edge_degree.rsqrt() * node_degree.rsqrt()
    return half.transpose(-1, -2) @ half


def laplacian(operator: Tensor) -> Tensor:
    """Return the hypergraph's Laplacian: the identity minus its propagation operator (Eq. 15)."""
    return _identity(operator) - operator


def _row(column: Tensor) -> Tensor:
    """Transpose a column, in a way that ONNX Runtime does not fuse into a slower product."""
    return column.reshape(-1, 1, BAG_PIXELS)


def _gaussian(distances: Tensor, sigma: float) -> Tensor:
    # The floor keeps products of two weights out of the denormals, which are very slow.
    return torch.exp((distances / (-2 * sigma**2)).clamp(min=-30))


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _isolate_invalid(incidence: Tensor, valid: Tensor) -> Tensor:
    return torch.maximum(incidence * (valid @ _row(valid)), _identity(incidence))
