"""CTPR, the paper's refinement of the teacher's posterior (Eqs. 27 to 32 and 44).

The posterior is each pixel's probability of holding the target. Refinement minimises a sum of three
terms (Eq. 27): the distance from the posterior, weighted by each pixel's confidence; the roughness
over the hypergraphs; and, in training, the loss on the bag's label.
"""

import math

import torch
from torch import Tensor

from hyperswath_train.recipes import HypergraphRecipe

DELTA = 1e-4  # added to each confidence, so that no pixel's weight is zero (Eq. 28)
EPSILON = 1e-4  # the probability that a bag with no target pixel is labelled positive


def gradient(
    refined: Tensor,
    posterior: Tensor,
    fidelity: Tensor,
    smoothing: Tensor,
    valid: Tensor,
    labels: Tensor | None,
    label_weight: float,
) -> Tensor:
    """Return the gradient of the refinement's objective with respect to `refined` (Eq. 30).

    `fidelity` is each pixel's confidence weight, the diagonal of the paper's C. `smoothing` is the
    weighted sum of the Laplacians.
    """
    slope = 2 * (fidelity * (refined - posterior) + smoothing @ refined)
    if labels is None:
        return slope
    # The gradient of the bag loss (Eq. 31), with the factors that vanish at 0 and 1 cancelled.
    not_target = (1 - refined * valid).clamp(min=1e-6)
    no_target_in_bag = (1 - EPSILON) * not_target.prod(-2, keepdim=True)
    pull = torch.where(labels[..., None, :] > 0, -no_target_in_bag / (1 - no_target_in_bag), 1.0)
    return slope + label_weight * valid * pull / not_target


def refine(
    posterior: Tensor,
    laplacian: Tensor,
    valid: Tensor,
    labels: Tensor | None,
    recipe: HypergraphRecipe,
) -> Tensor:
    """Refine the posterior by gradient steps that are clipped to [0, 1] (Eq. 32).

    Without `labels` the bag loss is left out (Eq. 44). `laplacian` is the sum of both hypergraphs'
    Laplacians.
    """
    fidelity, smoothing = confidence(posterior) + DELTA, recipe.smoothing_weight * laplacian
    refined = posterior
    for _ in range(recipe.refine_steps):
        slope = gradient(
            refined, posterior, fidelity, smoothing, valid, labels, recipe.label_weight
        )
        refined = (refined - recipe.refine_rate * slope).clamp(0, 1)
    return refined


def confidence(probability: Tensor) -> Tensor:
    """Return 1 minus the entropy in bits (Eqs. 26 and 33): 0 at one half, and 1 at 0 or 1."""
    outcomes = (probability.clamp(min=1e-30), (1 - probability).clamp(min=1e-30))
    return 1 + (outcomes[0] * outcomes[0].log() + outcomes[1] * outcomes[1].log()) / math.log(2)
