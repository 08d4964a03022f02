"""The paper's teacher, which scores each pixel of a 5 x 5 bag in the context of the others.

An encoder embeds the spectra. One branch convolves the embeddings over the spatial hypergraph and
another over the spectral one, and a learned gate blends the two (Eqs. 11 to 19, with the layers of
Table 2).
"""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hyperswath_train.networks import hypergraphs
from hyperswath_train.recipes import BAG_PIXELS, HypergraphRecipe

Operators = tuple[Tensor, Tensor]  # the propagation operators (Eq. 14), spatial then spectral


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

    def __init__(self, recipe: HypergraphRecipe) -> None:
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

    def __init__(self, bands: int, classes: int, recipe: HypergraphRecipe) -> None:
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
        # A copy of the moving average, taken at the last rebuild. Hypergraphs computed from this
        # copy equal the ones that the rebuild would have made, so none has to be stored.
        self.frozen = deepcopy(self.average)
        self.spatial, self.spectral = Branch(recipe), Branch(recipe)
        self.gate = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 1))
        self.head = nn.Linear(width, classes)
        nn.init.constant_(self.head.bias, recipe.output_bias)
        kernel = hypergraphs.spatial_kernel(recipe.spatial_neighbours, recipe.sigma_r)
        self.register_buffer("kernel", kernel)

    @torch.no_grad()
    def update_average(self) -> None:
        """Move the encoder's exponential moving average one step towards it (Eq. 12)."""
        for slow, fast in zip(self.average.parameters(), self.encoder.parameters(), strict=True):
            slow.lerp_(fast, 1 - self.recipe.momentum)

    def rebuild(self) -> None:
        """Make the spectral hypergraphs use the current moving average from now on."""
        self.frozen.load_state_dict(self.average.state_dict())

    def operators(self, x: Tensor, valid: Tensor) -> Operators:
        """Return the propagation operators of each bag's spatial and spectral hypergraphs."""
        recipe, embedded = self.recipe, self.frozen.eval()(x)
        squared = [hypergraphs.squared_distances(nodes, valid) for nodes in (x, embedded)]
        spatial = hypergraphs.spatial_incidence(squared[0], valid, self.kernel, recipe.sigma_x)
        spectral = hypergraphs.spectral_incidence(
            squared[1], valid, recipe.spectral_neighbours, recipe.sigma_h
        )
        return hypergraphs.propagation(spatial), hypergraphs.propagation(spectral)

    def forward(self, x: Tensor, operators: Operators) -> Tensor:
        """Return the posterior's log-odds, (bags, pixels, classes)."""
        encoded = self.encoder(x).flatten(0, 1)
        spatial, spectral = (
            self.spatial(encoded, operators[0]),
            self.spectral(encoded, operators[1]),
        )
        gate = self.gate(torch.cat([spatial, spectral], -1)).sigmoid() if self.recipe.gated else 0.5
        log_odds: Tensor = self.head(gate * spatial + (1 - gate) * spectral)
        return log_odds.reshape(-1, BAG_PIXELS, self.head.out_features)
