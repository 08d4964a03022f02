"""The teacher network, which scores each pixel of a 5 x 5 bag in the context of the others.

An encoder embeds the spectra. One branch convolves the embeddings over the spatial hypergraph and
another over the spectral one, and a learned gate blends the two (Eqs. 11 to 19, with the layers of
Table 2).
"""

from copy import deepcopy
from types import EllipsisType

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hyperswath_core.model.model import TargetKind
from hyperswath_train.networks import hypergraphs
from hyperswath_train.recipes import BAG_PIXELS, Recipe

# A pixel's score is pulled up by at most MAX_PULL of the way to its best neighbour's. The pull is
# proportional to the spill, which is how much of a marked target shows in the pixels beside it. It
# is zero with no spill, and reaches its maximum at FULL_SPILL.
MAX_PULL, FULL_SPILL = 0.7, 0.25
RIM_WEIGHT = 0.1  # rewards a pixel for standing out from the rest of its bag
PATCH_SMOOTHING = 0.7  # for `patch` targets, the share of the evidence that is the local mean
MAX_CORRECTION = 2.0  # in log-odds; with no limit, the network memorises the few positive bags
INVALID_PENALTY = 1e4  # subtracted from an invalid pixel's score to keep it out of a maximum

Operators = tuple[Tensor, Tensor]  # the propagation operators (Eq. 14), spatial then spectral
# Overlapping bags are passed as (pixels, bands) spectra and (bags, 25) indices into them, so that
# each pixel is encoded once. `...` means that the spectra are already (bags, 25, bands).
Members = Tensor | EllipsisType


class HypergraphConv(nn.Module):
    """One layer that spreads features along the hyperedges and adds a residual term (Eq. 16)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.context = nn.Linear(inputs, outputs, bias=False)
        self.residual = nn.Linear(inputs, outputs)

    def forward(self, nodes: Tensor, operator: Tensor) -> Tensor:
        """Take `nodes` as (bags x pixels, features): ONNX Runtime adds a bias fast only in 2D."""
        shared = operator @ self.context(nodes).reshape(-1, BAG_PIXELS, self.context.out_features)
        return gelu(shared.flatten(0, 1) + self.residual(nodes))


class Branch(nn.Module):
    """Two convolutions over one of the hypergraphs, followed by a linear projection."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        wide, narrow = recipe.branch_units
        self.first = HypergraphConv(recipe.encoder_units[1], wide)
        self.second = HypergraphConv(wide, narrow)
        self.project = nn.Sequential(nn.Linear(narrow, narrow), nn.Dropout(recipe.dropout))

    def forward(self, nodes: Tensor, operator: Tensor) -> Tensor:
        projected: Tensor = self.project(self.second(self.first(nodes, operator), operator))
        return projected


class Teacher(nn.Module):
    """Infers which pixels of each bag hold a target."""

    kernel: Tensor  # the spatial hyperedges' weights by position, (pixels, pixels)
    near: Tensor  # each spatial hyperedge's pixels, (pixels, members), padded with its centre
    spill: Tensor  # (classes,): how much of a marked target shows in the pixels beside it

    def __init__(
        self, bands: int, classes: int, recipe: Recipe, kind: TargetKind = "alike"
    ) -> None:
        super().__init__()
        self.recipe, self.kind = recipe, kind
        # Targets of the other kinds are often wider than a bag, and would count against themselves.
        self.rim_weight = RIM_WEIGHT if kind == "alike" else 0.0
        (hidden, embedding), width = recipe.encoder_units, recipe.branch_units[1]
        self.encoder = nn.Sequential(
            nn.Linear(bands, hidden),
            nn.LayerNorm(hidden),
            nn.GELU(),
            nn.Dropout(recipe.dropout),
            nn.Linear(hidden, embedding),
        )
        self.average = deepcopy(self.encoder).requires_grad_(False)
        # A copy of the moving average, taken at the last rebuild. Hypergraphs computed from this
        # copy equal the ones that the rebuild would have made, so none has to be stored.
        self.frozen = deepcopy(self.average)
        self.spatial, self.spectral = Branch(recipe), Branch(recipe)
        self.gate = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 1))
        self.head = nn.Linear(width, classes)
        nn.init.constant_(self.head.bias, recipe.output_bias)
        self.register_buffer("spill", torch.zeros(classes))
        kernel = hypergraphs.spatial_kernel(recipe.spatial_neighbours, recipe.sigma_r)
        self.register_buffer("kernel", kernel)
        weights, near = kernel.topk(int(kernel.count_nonzero(1).max()))
        self.register_buffer("near", near.where(weights > 0, near[:, :1]), persistent=False)

    @torch.no_grad()
    def update_average(self) -> None:
        """Move the encoder's exponential moving average one step towards it (Eq. 12)."""
        for slow, fast in zip(self.average.parameters(), self.encoder.parameters(), strict=True):
            slow.lerp_(fast, 1 - self.recipe.momentum)

    def rebuild(self) -> None:
        """Make the spectral hypergraphs use the current moving average from now on."""
        self.frozen.load_state_dict(self.average.state_dict())

    def operators(self, x: Tensor, valid: Tensor, members: Members = ...) -> Operators:
        """Return the propagation operators of each bag's spatial and spectral hypergraphs."""
        recipe, embedded = self.recipe, self.frozen.eval()(x)
        squared = [hypergraphs.squared_distances(nodes[members], valid) for nodes in (x, embedded)]
        if recipe.relative_sigmas:
            squared = [hypergraphs.relative(distances, valid) for distances in squared]
        spatial = hypergraphs.spatial_incidence(squared[0], valid, self.kernel, recipe.sigma_x)
        spectral = hypergraphs.spectral_incidence(
            squared[1], valid, recipe.spectral_neighbours, recipe.sigma_h
        )
        return hypergraphs.propagation(spatial), hypergraphs.propagation(spectral)

    def evidence(self, scores: Tensor, valid: Tensor) -> Tensor:
        """Return `evidence_at` for every pixel of the bags, as (bags, pixels, classes)."""
        by_class = self.evidence_at(slice(None), scores.permute(2, 1, 0), valid.permute(2, 1, 0))
        return by_class.permute(2, 1, 0)

    def evidence_at(self, pixels: slice, scores: Tensor, valid: Tensor) -> Tensor:
        """Return the student's scores at these pixels of each bag, adjusted for their context.

        A score is raised towards the best in its spatial hyperedge, and lowered by a fraction of
        the mean of the rest of its bag. The neighbours of a `patch` target are more of the same, so
        its score moves towards the hyperedge's mean instead.

        Tensors are (classes or 1, pixels, bags): ONNX Runtime is slow along a short last axis.
        """
        own, outside_edge = scores[:, pixels], (self.kernel[pixels] == 0).to(scores.dtype)
        if self.kind == "patch":
            edge_mean = _valid_mean(1 - outside_edge, scores, valid)
            return (1 - PATCH_SMOOTHING) * own + PATCH_SMOOTHING * edge_mean
        best = (scores + INVALID_PENALTY * (valid - 1))[:, self.near[pixels]].amax(2)
        rest_mean = _valid_mean(outside_edge, scores, valid)
        pull = MAX_PULL * (self.spill[:, None, None] / FULL_SPILL).clamp(max=1)
        return own + pull * (best - own).clamp(min=0) - self.rim_weight * rest_mean

    def forward(
        self, x: Tensor, scores: Tensor, valid: Tensor, operators: Operators, members: Members = ...
    ) -> Tensor:
        """Return the posterior's log-odds, (bags, pixels, classes), given the student's scores."""
        encoded = self.encoder(x)[members].flatten(0, 1)
        spatial, spectral = (
            self.spatial(encoded, operators[0]),
            self.spectral(encoded, operators[1]),
        )
        gate = self.gate(torch.cat([spatial, spectral], -1)).sigmoid() if self.recipe.gated else 0.5
        log_odds: Tensor = self.head(gate * spatial + (1 - gate) * spectral).reshape_as(scores)
        if self.recipe.builds_on_student:
            return (
                self.evidence(scores, valid) + MAX_CORRECTION * (log_odds / MAX_CORRECTION).tanh()
            )
        return log_odds


def _valid_mean(masks: Tensor, scores: Tensor, valid: Tensor) -> Tensor:
    """Return the mean score of the valid pixels that each row of `masks` selects from each bag."""
    return masks @ (scores * valid) / (masks @ valid).clamp(min=1)
