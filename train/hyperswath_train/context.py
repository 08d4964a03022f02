"""Context Mode from a tile to its scores (Eqs. 43 and 44), written so that it exports to ONNX."""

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
    """Bags lie `stride` apart, and each scores its middle `stride` x `stride` pixels."""

    mean: Tensor
    transform: Tensor

    def __init__(
        self, teacher: Teacher, student: StudentNet, mean: Array, transform: Array
    ) -> None:
        super().__init__()
        self.teacher, self.student, self.recipe = teacher, student, teacher.recipe
        self.halo = (BAG_SIDE - self.recipe.stride) // 2
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("transform", torch.tensor(transform, dtype=torch.float32))

    def forward(self, tile: Tensor) -> Tensor:
        lines, samples, stride, halo = tile.shape[0], tile.shape[1], self.recipe.stride, self.halo
        pixels = tile.flatten(0, 1)
        invalid = pixels[:, :1].isnan()
        x = torch.where(invalid, 0.0, pixels - self.mean) @ self.transform

        rows, columns = (torch.arange(0, n - BAG_SIDE + 1, stride) for n in (lines, samples))
        side = torch.arange(BAG_SIDE)
        corners = (rows[:, None] * samples + columns).reshape(-1, 1)
        bags = corners + (side[:, None] * samples + side).reshape(BAG_PIXELS)
        valid = (~invalid).to(x.dtype)[bags]

        operators = self.teacher.operators(x[bags], self.teacher.embed(x)[bags], valid[..., 0])
        posterior = _log_sigmoid(self.teacher(self.teacher.encoder(x)[bags], operators)).exp()
        both = laplacian(operators[0]) + laplacian(operators[1])
        refined = refine(posterior, both, valid, None, self.recipe)
        scores = _mix(refined, self.student(x)[bags], self.recipe.teacher_share)

        scores = torch.where(valid > 0, scores, torch.nan)
        scores = scores.reshape(rows.shape[0], columns.shape[0], BAG_SIDE, BAG_SIDE, -1)
        middle = scores[:, :, halo : halo + stride, halo : halo + stride]
        return middle.transpose(1, 2).reshape(lines - 2 * halo, samples - 2 * halo, -1)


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
