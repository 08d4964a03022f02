"""Context Mode with a 5 x 5 bag centred on every pixel, so that the scores have no seams."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

from hyperswath_core.arrays import Array
from hyperswath_train.networks.context import ContextNet, corners_of, members_of
from hyperswath_train.networks.refinement import refine
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.networks.teacher import MAX_CORRECTION, Teacher
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE

MIDDLE = BAG_PIXELS // 2
RING_INNER, RING_OUTER = 2, 4  # a pixel's local background is the ring between these radii
LOCAL_WEIGHT = 0.4  # log-odds added for each standard deviation of the local ACE detector
# The hypergraphs are built only around pixels whose evidence is above this quantile of the training
# background's.
FLOOR_QUANTILE = 0.99
CHANNEL_BLOCK = 4  # ONNX Runtime's fast convolution takes only multiples of this many bands


class SlidingContextNet(ContextNet):
    """Scores every pixel cheaply, and runs the teacher's whole network only on likely targets.

    The cheap score is called the evidence. It is the student's score plus a local ACE detector,
    adjusted by the pixel's surroundings in `Teacher.evidence_at`.
    """

    halo, stride = BAG_SIDE // 2 + RING_OUTER, 1
    signatures: Tensor  # (bands, classes): each target's unit direction in the networks' input
    floor: Tensor  # (classes,): the evidence above which the whole network runs
    ring: Tensor  # convolution kernels that sum each band over the ring

    def __init__(
        self,
        teacher: Teacher,
        student: StudentNet,
        mean: Array,
        transform: Array,
        filters: Tensor,
        background: Tensor,
    ) -> None:
        """Derive the target signatures and the evidence floor from the training data.

        `filters`, (bands, classes), are matched filters for spectra that are not standardised.
        `background` holds standardised background bags, which are zero at unusable pixels.
        """
        super().__init__(teacher, student, mean, transform)
        whitened = torch.linalg.solve(torch.tensor(transform), filters.double()).float()
        self.register_buffer("signatures", whitened / whitened.norm(dim=0).clamp(min=1e-30))
        scores, valid = student(background).detach(), background.any(2, keepdim=True).float()
        evidence = teacher.evidence(scores, valid)[valid[..., 0] > 0]
        self.register_buffer("floor", evidence.quantile(FLOOR_QUANTILE, 0))
        self.bands, self.padding_bands = len(mean), -len(mean) % CHANNEL_BLOCK
        self.transform = pad(self.transform, (0, self.padding_bands))
        self.signatures = pad(self.signatures, (0, 0, 0, self.padding_bands))
        hole = torch.zeros(len(self.signatures), 1, 2 * RING_INNER + 1, 2 * RING_INNER + 1)
        self.register_buffer("ring", pad(hole, (RING_OUTER - RING_INNER,) * 4, value=1))

    def forward(self, tile: Tensor) -> Tensor:
        """Map (lines, samples, bands) to log-odds for all but the tile's outer `halo` pixels."""
        size = tile.shape[0] - 2 * RING_OUTER, tile.shape[1] - 2 * RING_OUTER
        x, scores, valid = self._score_pixels(tile)
        return self.add_context(lambda pixels: x[pixels], scores, valid, size, self.floor[:, None])

    def add_context(
        self,
        inputs_at: Callable[[Tensor], Tensor],
        scores: Tensor,
        valid: Tensor,
        size: tuple[int, int],
        floor: Tensor | float,
    ) -> Tensor:
        """Turn an image's pixel scores into log-odds for each pixel whose whole bag is inside it.

        `size` is the image's lines and samples, `scores` is (pixels, classes), and `valid` is
        (pixels, 1). `inputs_at` returns the networks' input for the pixels at the given indices.
        """
        lines, samples = size
        evidence, inner_valid = self._evidence(scores, valid, lines, samples)

        # The network's correction fades in above the floor, slowly enough that it cannot reverse
        # the order of the evidence.
        fade = ((evidence - floor) / (2 * MAX_CORRECTION)).clamp(0, 1) * inner_valid
        # The first bag is always included, since some ONNX Runtime operators refuse an empty batch.
        likely = ((fade.amax(0) > 0) | (torch.arange(fade.shape[1]) == 0)).nonzero()[:, 0]
        bags = members_of(corners_of(lines, samples, 1)[likely], samples)
        pixels, members = _distinct(bags, scores.shape[0])
        x, valid = inputs_at(pixels), valid[bags]
        teacher_scores, laplacian_sum = self.run_teacher(x, scores[bags], valid, members)
        posterior = teacher_scores.sigmoid()
        refined = refine(posterior, laplacian_sum, valid, None, self.recipe)
        # The change that refinement makes is added to the log-odds. Averaging probabilities, as the
        # paper does (Eq. 43), would cap the scores of all lone targets at the same value.
        change = (teacher_scores + refined - posterior)[:, MIDDLE] - evidence[:, likely].T
        total = evidence + fade * torch.zeros_like(evidence).T.index_put((likely,), change).T
        total = torch.where(inner_valid > 0, total, torch.nan)
        return total.T.reshape(lines - BAG_SIDE + 1, samples - BAG_SIDE + 1, -1)

    def _score_pixels(self, tile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the input, score and validity of each pixel whose ring is inside the tile."""
        wide_x, wide_valid = (
            values.reshape(1, tile.shape[0], tile.shape[1], values.shape[1])
            for values in self.standardise(tile)
        )
        x, valid = (
            wide[:, RING_OUTER:-RING_OUTER, RING_OUTER:-RING_OUTER].flatten(0, 2)
            for wide in (wide_x, wide_valid)
        )
        inverse_count = 1 / _weighted_sums(wide_valid, self.ring[:1]).clamp(min=1)
        local = self._local_ace(x - _weighted_sums(wide_x, self.ring) * inverse_count)
        x = x[:, : self.bands] if self.padding_bands else x
        return x, self.student(x) + LOCAL_WEIGHT * local, valid

    def _local_ace(self, residual: Tensor) -> Tensor:
        """Return the cosine to each target, scaled to have unit variance on white noise."""
        power = (residual * residual).sum(1, keepdim=True) / self.bands
        return residual @ self.signatures * (power + 1e-2).rsqrt()

    def _evidence(
        self, scores: Tensor, valid: Tensor, lines: int, samples: int
    ) -> tuple[Tensor, Tensor]:
        """Return the evidence at each bag's middle pixel, (classes, bags), and its validity."""
        scores, valid = (_in_bags(values, lines, samples) for values in (scores, valid))
        evidence = self.teacher.evidence_at(slice(MIDDLE, MIDDLE + 1), scores, valid)
        return evidence[:, 0], valid[:, MIDDLE]


def _in_bags(values: Tensor, lines: int, samples: int) -> Tensor:
    """Rearrange (pixels, classes) into (classes, 25, bags), for every bag that fits.

    A convolution that copies each pixel is much quicker in ONNX Runtime than indexing.
    """
    planes = values.T.reshape(values.shape[1], 1, lines, samples)
    copiers = torch.eye(BAG_PIXELS, dtype=values.dtype).reshape(-1, 1, BAG_SIDE, BAG_SIDE)
    return conv2d(planes, copiers).flatten(2)


def _weighted_sums(image: Tensor, kernels: Tensor) -> Tensor:
    """Convolve each band of (1, lines, samples, bands) with its kernel; return (pixels, bands)."""
    planes = conv2d(image.permute(0, 3, 1, 2), kernels, groups=len(kernels))
    return planes.permute(0, 2, 3, 1).flatten(0, 2)


def _distinct(indices: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the unique indices and the inverse mapping, for indices below `count`.

    This replaces `torch.unique`, which is slow in ONNX Runtime.
    """
    seen = torch.zeros(count, dtype=torch.long).scatter(0, indices.flatten(), 1)
    return seen.nonzero()[:, 0], (seen.cumsum(0) - 1)[indices]
