"""Context Mode as published (Eqs. 43 and 44), written so that it exports to ONNX."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from hyperswath_core.arrays import Array
from hyperswath_train.hypergraphs import BAG_PIXELS, BAG_SIDE, laplacian
from hyperswath_train.refinement import refine
from hyperswath_train.student import StudentNet
from hyperswath_train.teacher import Teacher


class ContextNet(nn.Module):
    """From a tile to its scores, in bags that lie side by side."""

    halo, stride = 0, BAG_SIDE
    mean: Tensor
    transform: Tensor

    def __init__(
        self, teacher: Teacher, student: StudentNet, mean: Array, transform: Array
    ) -> None:
        super().__init__()
        self.teacher, self.student, self.recipe = teacher, student, teacher.recipe
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("transform", torch.tensor(transform, dtype=torch.float32))

    def forward(self, tile: Tensor) -> Tensor:
        lines, samples = tile.shape[0], tile.shape[1]
        bags = self.bags(lines, samples)
        x, valid = (values.flatten(0, 1)[bags] for values in self.standardise(tile))
        scores = self.student(x)
        refined = self.teach(x, scores, valid)[2]
        mixed = torch.where(valid > 0, _mix(refined, scores, self.recipe.teacher_share), torch.nan)
        tiled = mixed.reshape(lines // BAG_SIDE, samples // BAG_SIDE, BAG_SIDE, BAG_SIDE, -1)
        return tiled.transpose(1, 2).reshape(lines, samples, -1)

    def standardise(self, tile: Tensor) -> tuple[Tensor, Tensor]:
        """The networks' input, zero where a pixel is invalid, and a mask that is 1 elsewhere."""
        invalid = tile[..., :1].isnan()
        return torch.where(invalid, 0.0, tile - self.mean) @ self.transform, (~invalid).to(
            tile.dtype
        )

    def bags(self, lines: int, samples: int) -> Tensor:
        """(bags, 25) indices into the flattened pixels."""
        rows, columns = (torch.arange(0, n - BAG_SIDE + 1, self.stride) for n in (lines, samples))
        side = torch.arange(BAG_SIDE)
        corners = (rows[:, None] * samples + columns).reshape(-1, 1)
        return corners + (side[:, None] * samples + side).reshape(BAG_PIXELS)

    def teach(self, x: Tensor, scores: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The teacher's log-odds for these bags, its posterior, and that refined with no labels."""
        operators = self.teacher.operators(x, valid)
        taught = self.teacher(x, scores, valid, operators)
        posterior, both = (
            _log_sigmoid(taught).exp(),
            laplacian(operators[0]) + laplacian(operators[1]),
        )
        return taught, posterior, refine(posterior, both, valid, None, self.recipe)


def _log_sigmoid(scores: Tensor) -> Tensor:
    # ONNX Runtime's Sigmoid is only good to 1e-7 absolute, which would tie the low scores.
    return -softplus(-scores)


def _mix(refined: Tensor, student: Tensor, share: float) -> Tensor:
    """The log-odds of Eq. 43. The student's term keeps them finite and untied where CTPR clips."""

    def log_side(probability: Tensor, scores: Tensor) -> Tensor:
        ours = (share * probability).clamp(min=1e-37).log()
        theirs = math.log(1 - share) + _log_sigmoid(scores)
        return ours + softplus(theirs - ours)

    return log_side(refined, student) - log_side(1 - refined, -student)
