"""The contextual teacher: two hypergraph branches and a gate (Eqs. 11 to 19, Table 2)."""

from copy import deepcopy
from types import EllipsisType

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hyperswath_train.networks import hypergraphs
from hyperswath_train.recipes import BAG_PIXELS, Recipe

# A pixel's score is drawn up to this share of the way to its best neighbour's: in full where the
# marked targets spill this much into the pixels beside them, and not at all where they do not.
MOST_LENT, FULL_SPILL = 0.8, 0.25
RIM_WEIGHT = 0.1  # a target stands out from the rest of its bag
MOST_CORRECTION = 2.0  # log-odds; unbounded, the network memorises the few positive bags
MASK = 1e4  # taken off a score to keep it out of a maximum

Operators = tuple[Tensor, Tensor]  # A of Eq. 14, spatial then spectral
# Bags that overlap come as (pixels, bands) and these (bags, 25) indices, to encode each pixel once.
Members = Tensor | EllipsisType


class HypergraphConv(nn.Module):
    """Eq. 16."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.context = nn.Linear(inputs, outputs, bias=False)
        self.residual = nn.Linear(inputs, outputs)

    def forward(self, nodes: Tensor, operator: Tensor) -> Tensor:
        """`nodes` are (bags x pixels, features): ONNX Runtime adds a bias quickly only in 2D."""
        shared = operator @ self.context(nodes).reshape(-1, BAG_PIXELS, self.context.out_features)
        return gelu(shared.flatten(0, 1) + self.residual(nodes))


class Branch(nn.Module):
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
    kernel: Tensor
    near: Tensor  # (pixels, members) of each spatial hyperedge, padded with its centre
    spill: Tensor

    def __init__(self, bands: int, classes: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        (hidden, embedding), width = recipe.encoder_units, recipe.branch_units[1]
        self.encoder = nn.Sequential(
            nn.Linear(bands, hidden),
            nn.LayerNorm(hidden),
            nn.GELU(),
            nn.Dropout(recipe.dropout),
            nn.Linear(hidden, embedding),
        )
        self.average = deepcopy(self.encoder).requires_grad_(False)
        # The average as it stood at the last rebuild. A batch's hypergraph made from this equals
        # one kept from that rebuild, and no bag has to be stored with its own.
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
        """Eq. 12."""
        for slow, fast in zip(self.average.parameters(), self.encoder.parameters(), strict=True):
            slow.lerp_(fast, 1 - self.recipe.momentum)

    def rebuild(self) -> None:
        self.frozen.load_state_dict(self.average.state_dict())

    def operators(self, x: Tensor, valid: Tensor, members: Members = ...) -> Operators:
        recipe, embedded = self.recipe, self.frozen.eval()(x)
        apart = [hypergraphs.squared_distances(nodes[members], valid) for nodes in (x, embedded)]
        if recipe.relative_sigmas:
            apart = [hypergraphs.relative(distances, valid) for distances in apart]
        spatial = hypergraphs.spatial_incidence(apart[0], valid, self.kernel, recipe.sigma_x)
        spectral = hypergraphs.spectral_incidence(
            apart[1], valid, recipe.spectral_neighbours, recipe.sigma_h
        )
        return hypergraphs.propagation(spatial), hypergraphs.propagation(spectral)

    def evidence(self, scores: Tensor, valid: Tensor) -> Tensor:
        """`evidence_at` for every pixel of the bags, as (bags, pixels, classes)."""
        by_class = self.evidence_at(slice(None), scores.permute(2, 1, 0), valid.permute(2, 1, 0))
        return by_class.permute(2, 1, 0)

    def evidence_at(self, pixels: slice, scores: Tensor, valid: Tensor) -> Tensor:
        """The student's scores at these pixels of each bag, adjusted by their surroundings.

        A score is raised towards the best in its spatial hyperedge, and lowered by the mean of the
        rest of its bag. Tensors are (classes or 1, pixels, bags): ONNX Runtime is slow along a
        short last axis.
        """
        own, others = scores[:, pixels], (self.kernel[pixels] == 0).to(scores.dtype)
        best = (scores + MASK * (valid - 1))[:, self.near[pixels]].amax(2)
        rest = others @ (scores * valid) / (others @ valid).clamp(min=1)
        lent = MOST_LENT * (self.spill[:, None, None] / FULL_SPILL).clamp(max=1)
        return own + lent * (best - own).clamp(min=0) - RIM_WEIGHT * rest

    def forward(
        self, x: Tensor, scores: Tensor, valid: Tensor, operators: Operators, members: Members = ...
    ) -> Tensor:
        """The posterior's log-odds, (bags, pixels, classes). `scores` are the student's."""
        encoded = self.encoder(x)[members].flatten(0, 1)
        spatial, spectral = (
            self.spatial(encoded, operators[0]),
            self.spectral(encoded, operators[1]),
        )
        gate = self.gate(torch.cat([spatial, spectral], -1)).sigmoid() if self.recipe.gated else 0.5
        taught: Tensor = self.head(gate * spatial + (1 - gate) * spectral).reshape_as(scores)
        if self.recipe.builds_on_student:
            return (
                self.evidence(scores, valid) + MOST_CORRECTION * (taught / MOST_CORRECTION).tanh()
            )
        return taught
