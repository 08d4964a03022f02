"""The contextual teacher: two hypergraph branches and a gate (Eqs. 11 to 19, Table 2)."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hyperswath_train import hypergraphs
from hyperswath_train.recipes import Recipe
from hyperswath_train.student import OUTPUT_BIAS

Operators = tuple[Tensor, Tensor]  # A of Eq. 14, spatial then spectral


class HypergraphConv(nn.Module):
    """Eq. 16."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.context = nn.Linear(inputs, outputs, bias=False)
        self.residual = nn.Linear(inputs, outputs)

    def forward(self, nodes: Tensor, operator: Tensor) -> Tensor:
        return gelu(operator @ self.context(nodes) + self.residual(nodes))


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
        nn.init.constant_(self.head.bias, OUTPUT_BIAS)
        kernel = hypergraphs.spatial_kernel(recipe.spatial_neighbours, recipe.sigma_r)
        self.register_buffer("kernel", kernel)

    @torch.no_grad()
    def update_average(self) -> None:
        """Eq. 12."""
        for slow, fast in zip(self.average.parameters(), self.encoder.parameters(), strict=True):
            slow.lerp_(fast, 1 - self.recipe.momentum)

    def rebuild(self) -> None:
        self.frozen.load_state_dict(self.average.state_dict())

    def embed(self, x: Tensor) -> Tensor:
        """Eq. 11."""
        embedded: Tensor = self.frozen.eval()(x)
        return embedded

    def operators(self, x: Tensor, embedded: Tensor, valid: Tensor) -> Operators:
        recipe = self.recipe
        spatial = hypergraphs.spatial_incidence(x, valid, self.kernel, recipe.sigma_x)
        spectral = hypergraphs.spectral_incidence(
            embedded, valid, recipe.spectral_neighbours, recipe.sigma_h
        )
        return hypergraphs.propagation(spatial), hypergraphs.propagation(spectral)

    def forward(self, encoded: Tensor, operators: Operators) -> Tensor:
        """The posterior's log-odds, (bags, pixels, classes), from the encoder's output."""
        spatial = self.spatial(encoded, operators[0])
        spectral = self.spectral(encoded, operators[1])
        gate = self.gate(torch.cat([spatial, spectral], -1)).sigmoid()
        scores: Tensor = self.head(gate * spatial + (1 - gate) * spectral)
        return scores
