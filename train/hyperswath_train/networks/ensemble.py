"""The default recipe's teacher: several networks of the student's form, trained side by side."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm


class Ensemble(nn.Module):
    """Each member starts from its own random weights, so their mistakes partly cancel."""

    def __init__(self, bands: int, classes: int, members: int, units: tuple[int, int]) -> None:
        super().__init__()
        wide, narrow = units
        self.first = nn.Linear(bands, members * wide)  # one product serves all the members
        self.gain = nn.Parameter(torch.ones(members, 1, wide))
        self.shift = nn.Parameter(torch.zeros(members, 1, wide))
        self.weight2, self.bias2 = (_random(wide, members, n, narrow) for n in (wide, 1))
        self.weight3 = _random(narrow, members, narrow, classes)
        self.bias3 = nn.Parameter(torch.zeros(members, 1, classes))

    def forward(self, x: Tensor) -> Tensor:
        """Map (spectra, bands) to each member's log-odds, (members, spectra, classes)."""
        members, _, wide = self.gain.shape
        hidden = self.first(x).unflatten(1, (members, wide)).transpose(0, 1)
        hidden = gelu(torch.addcmul(self.shift, layer_norm(hidden, (wide,)), self.gain))
        return torch.baddbmm(
            self.bias3, gelu(torch.baddbmm(self.bias2, hidden, self.weight2)), self.weight3
        )

    def matrices(self) -> list[Tensor]:
        return [self.first.weight, self.weight2, self.weight3]

    def main_directions(self, count: int) -> Tensor:
        """Return the input directions that move the first layer most, as (bands, count).

        Each has the length of its effect, relative to the largest.
        """
        weights = self.first.weight.detach().unflatten(0, (len(self.gain), -1))
        weights = weights - weights.mean(1, keepdim=True)  # LayerNorm ignores the mean
        _, sizes, directions = torch.linalg.svd(weights.flatten(0, 1), full_matrices=False)
        scaled: Tensor = directions[:count].T * sizes[:count] / sizes[0]
        return scaled


def _random(inputs: int, *shape: int) -> nn.Parameter:
    """Return weights that are drawn as `nn.Linear` draws them for this many inputs."""
    return nn.Parameter((2 * torch.rand(shape) - 1) / inputs**0.5)
