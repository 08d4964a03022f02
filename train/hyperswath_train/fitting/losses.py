"""The terms of the teacher's loss and the student's.

Scores (log-odds) and probabilities are (bags, pixels, classes). `valid` is (bags, pixels, 1), and
holds 1 or 0. Every term reduces over a bag's pixels and returns (bags, classes).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from hyperswath_train.networks.refinement import EPSILON, confidence


def bag_loss(scores: Tensor, valid: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy between a bag's label and the noisy-OR of its pixels.

    The noisy-OR is the probability that any pixel is a target. This is Eq. 22 for the teacher and
    Eq. 37 for the student, computed in log space.
    """
    log_none = math.log1p(-EPSILON) + (logsigmoid(-scores) * valid).sum(-2)
    return -(labels * torch.log(-torch.expm1(log_none)) + (1 - labels) * log_none)


def kl_divergence(scores: Tensor, prior: Tensor, valid: Tensor) -> Tensor:
    """Return the KL divergence of `scores` from `prior`, pixel by pixel.

    These are the Bernoulli terms of Eq. 23, the divergence of the posterior from the prior.
    """
    terms = scores.sigmoid() * (scores - prior) + logsigmoid(-scores) - logsigmoid(-prior)
    return (terms * valid).sum(-2)


def roughness(values: Tensor, laplacian: Tensor) -> Tensor:
    """Return v' L v, which measures how much the values vary within hyperedges (Eq. 38).

    An invalid pixel's row of the Laplacian L is zero, so it adds nothing.
    """
    return (values * (laplacian @ values)).sum(-2)


def expected_roughness(posterior: Tensor, laplacian: Tensor) -> Tensor:
    """Return the expected roughness of 0-or-1 labels that are drawn from the posterior (Eq. 24)."""
    variance = laplacian.diagonal(0, -2, -1)[..., None] * posterior * (1 - posterior)
    return roughness(posterior, laplacian) + variance.sum(-2)


def soft_loss(scores: Tensor, refined: Tensor, valid: Tensor, least_confidence: float) -> Tensor:
    """Return the distillation loss: the cross-entropy against the refined posterior (Eq. 34).

    Each pixel's weight rises with the posterior's confidence, from `least_confidence` to 1
    (Eq. 35).
    """
    weight = least_confidence + (1 - least_confidence) * confidence(refined)
    terms = binary_cross_entropy_with_logits(scores, refined, reduction="none")
    return (weight * terms * valid).sum(-2)


def consistency_loss(scores: Tensor, perturbed: Tensor, valid: Tensor) -> Tensor:
    """Return the symmetric KL divergence between the scores of clean and perturbed spectra.

    Eq. 39 defines this loss, and Eq. 40 is its closed form.
    """
    return ((scores.sigmoid() - perturbed.sigmoid()) * (scores - perturbed) * valid).sum(-2)


def distance_loss(scores: Tensor, x: Tensor, target_distance: float) -> Tensor:
    """Return the squared error of scores that should grow with the distance from the background.

    `x` is (spectra, bands), scaled so that the background's median length is 1. The wanted score is
    2 log(1 + |x|^2), shifted to be zero at half of `target_distance`.
    """
    squares = x.square().sum(1, keepdim=True)
    return (scores - 2 * ((1 + squares) / (1 + target_distance**2 / 4)).log()).square().mean()
