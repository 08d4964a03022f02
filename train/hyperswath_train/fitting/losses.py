"""The terms of both objectives.

Scores and probabilities are (bags, pixels, classes); `valid` is (bags, pixels, 1), 1 or 0. Every
term is summed over the pixels and gives (bags, classes).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from hyperswath_train.networks.refinement import EPSILON, confidence


def bag_loss(scores: Tensor, valid: Tensor, labels: Tensor) -> Tensor:
    """Eqs. 22 and 37, in log space."""
    log_none = math.log1p(-EPSILON) + (logsigmoid(-scores) * valid).sum(-2)
    return -(labels * torch.log(-torch.expm1(log_none)) + (1 - labels) * log_none)


def kl_divergence(scores: Tensor, prior: Tensor, valid: Tensor) -> Tensor:
    """The Bernoulli terms of Eq. 23."""
    terms = scores.sigmoid() * (scores - prior) + logsigmoid(-scores) - logsigmoid(-prior)
    return (terms * valid).sum(-2)


def roughness(values: Tensor, laplacian: Tensor) -> Tensor:
    """v' L v, as in Eq. 38. An invalid pixel's row of L is zero."""
    return (values * (laplacian @ values)).sum(-2)


def expected_roughness(posterior: Tensor, laplacian: Tensor) -> Tensor:
    """Eq. 24."""
    variance = laplacian.diagonal(0, -2, -1)[..., None] * posterior * (1 - posterior)
    return roughness(posterior, laplacian) + variance.sum(-2)


def soft_loss(scores: Tensor, refined: Tensor, valid: Tensor, least_confidence: float) -> Tensor:
    """Eqs. 34 and 35."""
    weight = least_confidence + (1 - least_confidence) * confidence(refined)
    terms = binary_cross_entropy_with_logits(scores, refined, reduction="none")
    return (weight * terms * valid).sum(-2)


def consistency_loss(scores: Tensor, perturbed: Tensor, valid: Tensor) -> Tensor:
    """Eqs. 39 and 40."""
    return ((scores.sigmoid() - perturbed.sigmoid()) * (scores - perturbed) * valid).sum(-2)
