"""The default recipe's Context Mode, which adjusts each pixel's score by those around it.

A 5 x 5 bag is centred on every pixel, so the scores have no seams. The pixel's spatial hyperedge is
the 3 x 3 square in the bag's middle, and the bag's rim is the rest.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pad

from hyperswath_core.model.model import ALIKE_KINDS, TargetKind
from hyperswath_train.recipes import BAG_SIDE

# A pixel's score is pulled up by at most MAX_PULL of the way to its best neighbour's. The pull is
# proportional to the spill, which is how much of a marked target shows in the pixels beside it. It
# is zero with no spill, and reaches its maximum at FULL_SPILL.
MAX_PULL, FULL_SPILL = 0.7, 0.25
RIM_WEIGHT = 0.1  # rewards a pixel for standing out from the rim
PATCH_SMOOTHING = 0.7  # for `patch` targets, the share of the score that is the hyperedge's mean
INVALID_SCORE = -1e30  # keeps an invalid pixel out of a maximum


class NeighbourNet(nn.Module):
    """Raises a score towards the best in its hyperedge, and lowers it by a share of the rim's mean.

    The neighbours of a `patch` target are more of the same, so its score moves towards the
    hyperedge's mean instead.
    """

    halo, stride = BAG_SIDE // 2, 1
    pull: Tensor  # (classes, 1, 1, 1)
    averaged: Tensor  # a convolution kernel that selects the rim, or for a patch the hyperedge

    def __init__(self, kind: TargetKind, spill: Tensor) -> None:
        super().__init__()
        self.kind = kind
        # Targets of the other kinds are often wider than a bag, and would count against themselves.
        self.rim_weight = RIM_WEIGHT if kind in ALIKE_KINDS else 0.0
        self.register_buffer(
            "pull", MAX_PULL * (spill / FULL_SPILL).clamp(max=1).reshape(-1, 1, 1, 1)
        )
        hyperedge = pad(torch.ones(1, 1, 3, 3), (1, 1, 1, 1))
        self.register_buffer("averaged", hyperedge if kind == "patch" else 1 - hyperedge)

    def forward(self, tile: Tensor) -> Tensor:
        """Map (lines, samples, classes) scores, NaN if invalid, to those of all but the halo."""
        planes = tile.permute(2, 0, 1)[:, None]
        invalid, own = planes[:1].isnan(), planes[..., 2:-2, 2:-2]
        count = conv2d((~invalid).to(tile.dtype), self.averaged).clamp(min=1)
        mean = conv2d(torch.where(invalid, 0.0, planes), self.averaged) / count
        if self.kind == "patch":
            scores = own + PATCH_SMOOTHING * (mean - own)
        else:
            best = max_pool2d(torch.where(invalid, INVALID_SCORE, planes)[..., 1:-1, 1:-1], 3, 1)
            scores = own + self.pull * (best - own) - self.rim_weight * mean
        return scores[:, 0].permute(1, 2, 0)
