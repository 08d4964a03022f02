"""Context Mode as published, written so that it exports to ONNX.

The teacher's posterior is refined without labels (Eq. 44), and then averaged with the student's
probability (Eq. 43).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from hyperswath_core.arrays import Array
from hyperswath_train.networks.hypergraph_teacher import Teacher
from hyperswath_train.networks.hypergraphs import laplacian
from hyperswath_train.networks.refinement import refine
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE


class ContextNet(nn.Module):
    """Scores a tile by cutting it into 5 x 5 bags that do not overlap.

    `halo` is the number of extra pixels that a tile needs on each side, and `stride` is the
    distance between neighbouring bags.
    """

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
        """Map (lines, samples, bands) to log-odds, (lines, samples, classes); NaN if invalid."""
        lines, samples = tile.shape[0], tile.shape[1]
        bags = _bags(lines, samples)
        x, valid = (values[bags] for values in self._standardise(tile))
        scores = self.student(x)
        operators = self.teacher.operators(x, valid)
        teacher_scores = self.teacher(x, operators)
        laplacian_sum = laplacian(operators[0]) + laplacian(operators[1])
        refined = refine(
            _log_sigmoid(teacher_scores).exp(), laplacian_sum, valid, None, self.recipe
        )
        mixed = torch.where(valid > 0, _mix(refined, scores, self.recipe.teacher_share), torch.nan)
        tiled = mixed.reshape(lines // BAG_SIDE, samples // BAG_SIDE, BAG_SIDE, BAG_SIDE, -1)
        return tiled.transpose(1, 2).reshape(lines, samples, -1)

    def _standardise(self, tile: Tensor) -> tuple[Tensor, Tensor]:
        """Return the networks' input, (pixels, bands), and a validity mask, (pixels, 1).

        Both are zero at invalid pixels, and the mask is 1 elsewhere.
        """
        spectra = tile.flatten(0, 1)
        invalid = spectra[:, 0].isnan()[:, None]
        centred = torch.where(invalid, 0.0, spectra - self.mean)
        return centred @ self.transform, (~invalid).to(tile.dtype)


def _bags(lines: int, samples: int) -> Tensor:
    """Return the pixels of each bag, (bags, 25), as indices into the flattened tile."""
    rows, columns = (torch.arange(0, n - BAG_SIDE + 1, BAG_SIDE) for n in (lines, samples))
    corners, side = (rows[:, None] * samples + columns).flatten(), torch.arange(BAG_SIDE)
    return corners[:, None] + (side[:, None] * samples + side).reshape(BAG_PIXELS)


def _log_sigmoid(scores: Tensor) -> Tensor:
    # ONNX Runtime's Sigmoid is only good to 1e-7 absolute, which would tie the low scores.
    return -softplus(-scores)


def _mix(refined: Tensor, student: Tensor, teacher_share: float) -> Tensor:
    """Return the log-odds of the weighted mean of both networks' probabilities (Eq. 43).

    `refined` is the teacher's probability and `student` is log-odds. The student's term keeps the
    result finite and free of ties where the refinement has clipped to 0 or 1.
    """

    def log_mixture(probability: Tensor, scores: Tensor) -> Tensor:
        teacher_term = (teacher_share * probability).clamp(min=1e-37).log()
        student_term = math.log(1 - teacher_share) + _log_sigmoid(scores)
        return teacher_term + softplus(student_term - teacher_term)

    return log_mixture(refined, student) - log_mixture(1 - refined, -student)
