"""The spatial and spectral hypergraphs of a batch of bags (Eqs. 10 to 15).

Each pixel is the centre of one hyperedge. An incidence matrix is (bags, hyperedges, pixels),
the transpose of the paper's H. An invalid pixel is alone in its own hyperedge and in no other.
"""

import torch
from torch import Tensor

from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE


def squared_distances(x: Tensor, valid: Tensor) -> Tensor:
    """(bags, pixels, features) to (bags, pixels, pixels). `valid` is (bags, pixels, 1), 1 or 0."""
    # Off the valid pixels' mean, or FP32 loses their small distances in the Gram form.
    x = x - _row(valid) @ x / valid.sum(-2, keepdim=True).clamp(min=1)
    norms = (x * x).sum(-1, keepdim=True)
    return (norms + norms.transpose(-1, -2) - 2 * x @ x.transpose(-1, -2)).clamp(min=0)


def nearest(distances: Tensor, neighbours: int) -> Tensor:
    """1 for a centre, its nearest neighbours and all that tie with the last; 0 for the rest.

    Real bags hold duplicate pixels, among which top-k would choose by rounding error. Past the
    ties the membership falls along a short ramp, so that rounding cannot flip it there either.
    """
    last = distances.topk(neighbours + 1, largest=False).values[..., -1:]
    slack = 2e-3 * last + 1e-4
    return (2 - (distances - last) / slack).clamp(0, 1)


def spatial_kernel(neighbours: int, sigma_r: float) -> Tensor:
    """The part of Eq. 10 that depends on position alone, (pixels, pixels)."""
    side = torch.arange(BAG_SIDE, dtype=torch.float32)
    places = torch.cartesian_prod(side, side)
    distances = (places[:, None] - places).square().sum(2)
    return nearest(distances, neighbours) * torch.exp(-distances / (2 * sigma_r**2))


def spatial_incidence(distances: Tensor, valid: Tensor, kernel: Tensor, sigma_x: float) -> Tensor:
    """Eq. 10, from the squared distances between spectra."""
    return _isolate(kernel * _gaussian(distances, sigma_x), valid)


def spectral_incidence(distances: Tensor, valid: Tensor, neighbours: int, sigma_h: float) -> Tensor:
    """Eq. 13, from the squared distances between embeddings."""
    weights = _gaussian(distances, sigma_h)
    if neighbours < BAG_PIXELS - 1:
        weights = weights * nearest(distances + 1e30 * (1 - _row(valid)), neighbours)
    return _isolate(weights, valid)


def relative(distances: Tensor, valid: Tensor) -> Tensor:
    """In units of their mean among a bag's valid pixels."""
    total = _row(valid) @ distances @ valid
    return distances / (total / valid.sum(-2, keepdim=True).clamp(min=1) ** 2 + 1e-3)


def propagation(incidence: Tensor) -> Tensor:
    """Eq. 14 with W = I. The Laplacian of Eq. 15 is the identity less this."""
    edge_degree, node_degree = incidence.sum(-1, keepdim=True), incidence.sum(-2, keepdim=True)
    half = incidence * edge_degree.rsqrt() * node_degree.rsqrt()
    return half.transpose(-1, -2) @ half


def laplacian(operator: Tensor) -> Tensor:
    return _identity(operator) - operator


def _row(column: Tensor) -> Tensor:
    """The transpose, in a form that ONNX Runtime does not fuse into a slower product."""
    return column.reshape(-1, 1, BAG_PIXELS)


def _gaussian(distances: Tensor, sigma: float) -> Tensor:
    # The floor keeps products of two weights out of the denormals, which are very slow.
    return torch.exp((distances / (-2 * sigma**2)).clamp(min=-30))


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _isolate(incidence: Tensor, valid: Tensor) -> Tensor:
    return torch.maximum(incidence * (valid @ _row(valid)), _identity(incidence))
