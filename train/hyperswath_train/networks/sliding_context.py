"""Context Mode with a bag centred on every pixel, so that there are no seams."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

from hyperswath_core.arrays import Array
from hyperswath_train.networks.context import ContextNet, corners_of, members_of
from hyperswath_train.networks.refinement import refine
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.networks.teacher import MOST_CORRECTION, Teacher
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE

MIDDLE = BAG_PIXELS // 2
RING_INNER, RING_OUTER = 2, 4  # the radii between which a pixel's local background lies
LOCAL_WEIGHT = 0.4  # log-odds for each standard deviation of the local detector
QUIET_SHARE = 0.99  # of the training background, round which the hypergraphs are not built
CHANNEL_BLOCK = 4  # ONNX Runtime's fast convolution takes only multiples of this many bands


class SlidingContextNet(ContextNet):
    """Every pixel gets the teacher's cheap evidence, and the likely ones its whole network too."""

    halo, stride = BAG_SIDE // 2 + RING_OUTER, 1
    signatures: Tensor
    floor: Tensor
    ring: Tensor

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
        self.bands, self.spare = len(mean), -len(mean) % CHANNEL_BLOCK
        self.transform = pad(self.transform, (0, self.spare))
        self.signatures = pad(self.signatures, (0, 0, 0, self.spare))
        hole = torch.zeros(len(self.signatures), 1, 2 * RING_INNER + 1, 2 * RING_INNER + 1)
        self.register_buffer("ring", pad(hole, (RING_OUTER - RING_INNER,) * 4, value=1))

    def forward(self, tile: Tensor) -> Tensor:
        lines, samples = tile.shape[0] - 2 * RING_OUTER, tile.shape[1] - 2 * RING_OUTER
        x, scores, valid = self._score_pixels(tile)
        evidence, inner_valid = self._evidence(scores, valid, lines, samples)

        # The correction fades in slowly enough that it cannot reverse the evidence's order.
        fade = ((evidence - self.floor[:, None]) / (2 * MOST_CORRECTION)).clamp(0, 1) * inner_valid
        # The first bag always goes, since ONNX Runtime's operators do not all take an empty batch.
        likely = ((fade.amax(0) > 0) | (torch.arange(fade.shape[1]) == 0)).nonzero()[:, 0]
        bags = members_of(corners_of(lines, samples, 1)[likely], samples)
        pixels, members = _distinct(bags, x.shape[0])
        valid = valid[bags]
        taught, both = self.teach(x[pixels], scores[bags], valid, members)
        posterior = taught.sigmoid()
        refined = refine(posterior, both, valid, None, self.recipe)
        # CTPR's step is added to the log-odds. Eq. 43 would cap every lone target at one level.
        change = (taught + refined - posterior)[:, MIDDLE] - evidence[:, likely].T
        total = evidence + fade * torch.zeros_like(evidence).T.index_put((likely,), change).T
        total = torch.where(inner_valid > 0, total, torch.nan)
        return total.T.reshape(lines - BAG_SIDE + 1, samples - BAG_SIDE + 1, -1)

    def _score_pixels(self, tile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Of each pixel that has a whole ring: its input, its score and whether it is valid."""
        wide_x, wide_valid = (
            values.reshape(1, tile.shape[0], tile.shape[1], values.shape[1])
            for values in self.standardise(tile)
        )
        x, valid = (
            wide[:, RING_OUTER:-RING_OUTER, RING_OUTER:-RING_OUTER].flatten(0, 2)
            for wide in (wide_x, wide_valid)
        )
        share = 1 / _sums(wide_valid, self.ring[:1]).clamp(min=1)
        local = self._local_ace(x - _sums(wide_x, self.ring) * share)
        x = x[:, : self.bands] if self.spare else x
        return x, self.student(x) + LOCAL_WEIGHT * local, valid

    def _local_ace(self, residual: Tensor) -> Tensor:
        """The cosine to each target, scaled to unit variance on white noise."""
        power = (residual * residual).sum(1, keepdim=True) / self.bands
        return residual @ self.signatures * (power + 1e-2).rsqrt()

    def _evidence(
        self, scores: Tensor, valid: Tensor, lines: int, samples: int
    ) -> tuple[Tensor, Tensor]:
        """The teacher's evidence at each bag's middle, (classes, bags), and which are valid."""
        scores, valid = (_in_bags(values, lines, samples) for values in (scores, valid))
        evidence = self.teacher.evidence_at(slice(MIDDLE, MIDDLE + 1), scores, valid)
        return evidence[:, 0], valid[:, MIDDLE]


def _in_bags(values: Tensor, lines: int, samples: int) -> Tensor:
    """From (pixels, classes) to (classes, 25, bags), for every bag that fits.

    A convolution that copies each pixel is much quicker in ONNX Runtime than indexing.
    """
    planes = values.T.reshape(values.shape[1], 1, lines, samples)
    copiers = torch.eye(BAG_PIXELS, dtype=values.dtype).reshape(-1, 1, BAG_SIDE, BAG_SIDE)
    return conv2d(planes, copiers).flatten(2)


def _sums(image: Tensor, kernels: Tensor) -> Tensor:
    """From (1, lines, samples, bands) to (pixels, bands), with a kernel for each band."""
    planes = conv2d(image.permute(0, 3, 1, 2), kernels, groups=len(kernels))
    return planes.permute(0, 2, 3, 1).flatten(0, 2)


def _distinct(indices: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`unique` with its inverse, for values under `count`. ONNX Runtime's own is slow."""
    seen = torch.zeros(count, dtype=torch.long).scatter(0, indices.flatten(), 1)
    return seen.nonzero()[:, 0], (seen.cumsum(0) - 1)[indices]
