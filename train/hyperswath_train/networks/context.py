"""Context Mode as published (Eqs. 43 and 44), written so that it exports to ONNX."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from hyperswath_core.arrays import Array
from hyperswath_train.networks.hypergraphs import laplacian
from hyperswath_train.networks.refinement import refine
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.networks.teacher import Members, Teacher
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE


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
        bags = members_of(corners_of(lines, samples, self.stride), samples)
        x, valid = (values[bags] for values in self.standardise(tile))
        scores = self.student(x)
        taught, both = self.teach(x, scores, valid)
        refined = refine(_log_sigmoid(taught).exp(), both, valid, None, self.recipe)
        mixed = torch.where(valid > 0, _mix(refined, scores, self.recipe.teacher_share), torch.nan)
        tiled = mixed.reshape(lines // BAG_SIDE, samples // BAG_SIDE, BAG_SIDE, BAG_SIDE, -1)
        return tiled.transpose(1, 2).reshape(lines, samples, -1)

    def standardise(self, tile: Tensor) -> tuple[Tensor, Tensor]:
        """By pixel: the networks' input, zero where it is invalid, and a mask, 1 elsewhere."""
        spectra = tile.flatten(0, 1)
        invalid = spectra[:, 0].isnan()[:, None]
        centred = torch.where(invalid, 0.0, spectra - self.mean)
        return centred @ self.transform, (~invalid).to(tile.dtype)

    def teach(
        self, x: Tensor, scores: Tensor, valid: Tensor, members: Members = ...
    ) -> tuple[Tensor, Tensor]:
        """The teacher's log-odds for these bags, and the sum of their Laplacians."""
        operators = self.teacher.operators(x, valid, members)
        taught = self.teacher(x, scores, valid, operators, members)
        return taught, laplacian(operators[0]) + laplacian(operators[1])


def corners_of(lines: int, samples: int, stride: int) -> Tensor:
    """The first pixel of each bag that fits, as an index into the flattened pixels."""
    rows, columns = (torch.arange(0, n - BAG_SIDE + 1, stride) for n in (lines, samples))
    return (rows[:, None] * samples + columns).flatten()


def members_of(corners: Tensor, samples: int) -> Tensor:
    """(bags, 25) such indices."""
    side = torch.arange(BAG_SIDE)
    return corners[:, None] + (side[:, None] * samples + side).reshape(BAG_PIXELS)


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
