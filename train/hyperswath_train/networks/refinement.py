"""Confidence-aware refinement of the posterior, CTPR (Eqs. 27 to 32 and 44)."""

import math

import torch
from torch import Tensor

from hyperswath_train.recipes import Recipe

DELTA = 1e-4  # of Eq. 28
EPSILON = 1e-4  # the noisy-OR's label relaxation


def gradient(
    refined: Tensor,
    posterior: Tensor,
    fidelity: Tensor,
    smoothing: Tensor,
    valid: Tensor,
    labels: Tensor | None,
    label_weight: float,
) -> Tensor:
    """Eq. 30. `fidelity` is the diagonal of C, and `smoothing` the weighted sum of Laplacians."""
    slope = 2 * (fidelity * (refined - posterior) + smoothing @ refined)
    if labels is None:
        return slope
    # Eq. 31, with the factors that vanish at 0 and 1 cancelled.
    rest = (1 - refined * valid).clamp(min=1e-6)
    none = (1 - EPSILON) * rest.prod(-2, keepdim=True)
    pull = torch.where(labels[..., None, :] > 0, -none / (1 - none), 1.0)
    return slope + label_weight * valid * pull / rest


def refine(
    posterior: Tensor, laplacian: Tensor, valid: Tensor, labels: Tensor | None, recipe: Recipe
) -> Tensor:
    """Eq. 32, or Eq. 44 without labels. `laplacian` is the sum of both hypergraphs'."""
    fidelity, smoothing = confidence(posterior) + DELTA, recipe.smoothing_weight * laplacian
    refined = posterior
    for _ in range(recipe.refine_steps):
        slope = gradient(
            refined, posterior, fidelity, smoothing, valid, labels, recipe.label_weight
        )
        refined = (refined - recipe.refine_rate * slope).clamp(0, 1)
    return refined


def confidence(probability: Tensor) -> Tensor:
    """Eqs. 26 and 33."""
    both = (probability.clamp(min=1e-30), (1 - probability).clamp(min=1e-30))
    return 1 + (both[0] * both[0].log() + both[1] * both[1].log()) / math.log(2)
