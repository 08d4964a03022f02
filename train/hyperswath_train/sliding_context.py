"""Context Mode with a bag centred on every pixel, so that there are no seams."""

import torch
from torch import Tensor

from hyperswath_core.arrays import Array
from hyperswath_train.context import ContextNet
from hyperswath_train.hypergraphs import BAG_PIXELS, BAG_SIDE
from hyperswath_train.student import StudentNet
from hyperswath_train.teacher import MOST_CORRECTION, Teacher

MIDDLE = BAG_PIXELS // 2
RING_INNER, RING_OUTER = 2, 4  # the radii between which a pixel's local background lies
LOCAL_WEIGHT = 0.4  # log-odds for each standard deviation of the local detector
QUIET_SHARE = 0.99  # of the training background, round which the hypergraphs are not built


class SlidingContextNet(ContextNet):
    """Every pixel gets the teacher's cheap evidence, and the likely ones its whole network too."""

    halo, stride = BAG_SIDE // 2 + RING_OUTER, 1
    signatures: Tensor
    floor: Tensor

    def __init__(
        self,
        teacher: Teacher,
        student: StudentNet,
        mean: Array,
        transform: Array,
        filters: Tensor,
        background: Tensor,
    ) -> None:
        """`filters`, (bands, classes), apply to spectra; `background` is standardised bags."""
        super().__init__(teacher, student, mean, transform)
        white = torch.linalg.solve(torch.tensor(transform), filters.double()).float()
        self.register_buffer("signatures", white / white.norm(dim=0).clamp(min=1e-30))
        scores, valid = student(background).detach(), background.any(2, keepdim=True).float()
        evidence = teacher.evidence(scores, valid)[valid[..., 0] > 0]
        self.register_buffer("floor", evidence.quantile(QUIET_SHARE, 0))

    def forward(self, tile: Tensor) -> Tensor:
        wide_x, wide_valid = self.standardise(tile)
        x, valid = _trim(wide_x, RING_OUTER), _trim(wide_valid, RING_OUTER)
        scores = self.student(x) + LOCAL_WEIGHT * self._local_ace(
            x - _ring_mean(wide_x, wide_valid)
        )
        lines, samples = x.shape[0], x.shape[1]
        bags = self.bags(lines, samples)
        scores, valid = scores.flatten(0, 1)[bags], valid.flatten(0, 1)[bags]
        evidence = self.teacher.evidence(scores, valid, slice(MIDDLE, MIDDLE + 1))[:, 0]

        # The correction fades in slowly enough that it cannot reverse the evidence's order.
        fade = ((evidence - self.floor) / (2 * MOST_CORRECTION)).clamp(0, 1) * valid[:, MIDDLE]
        # The first bag always goes, since ONNX Runtime's operators do not all take an empty batch.
        likely = ((fade.amax(1) > 0) | (torch.arange(bags.shape[0]) == 0)).nonzero()[:, 0]
        taught, posterior, refined = self.teach(
            x.flatten(0, 1)[bags[likely]], scores[likely], valid[likely]
        )
        # CTPR's step is added to the log-odds. Eq. 43 would cap every lone target at one level.
        change = (taught + refined - posterior)[:, MIDDLE] - evidence[likely]
        total = evidence + fade * torch.zeros_like(evidence).index_put((likely,), change)
        total = torch.where(valid[:, MIDDLE] > 0, total, torch.nan)
        return total.reshape(lines - BAG_SIDE + 1, samples - BAG_SIDE + 1, -1)

    def _local_ace(self, residual: Tensor) -> Tensor:
        """The cosine to each target, scaled to unit variance on white noise."""
        power = (residual * residual).mean(-1, keepdim=True)
        return residual @ self.signatures * (power + 1e-2).rsqrt()


def _trim(values: Tensor, margin: int) -> Tensor:
    return values[margin:-margin, margin:-margin]


def _ring_mean(x: Tensor, valid: Tensor) -> Tensor:
    return _ring_sum(x) / _ring_sum(valid).clamp(min=1)


def _ring_sum(values: Tensor) -> Tensor:
    inner = _box_sum(_trim(values, RING_OUTER - RING_INNER), RING_INNER)
    return _box_sum(values, RING_OUTER) - inner


def _box_sum(values: Tensor, radius: int) -> Tensor:
    """Over each square that fits, as two products with a band of ones."""
    lines, samples = values.shape[0], values.shape[1]

    def ones(size: int) -> Tensor:
        apart = torch.arange(size) - torch.arange(radius, size - radius)[:, None]
        return (apart.abs() <= radius).to(values.dtype)

    across = ones(samples) @ values
    return (ones(lines) @ across.flatten(1)).reshape(lines - 2 * radius, samples - 2 * radius, -1)
