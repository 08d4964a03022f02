"""One table of every pixel that training reads, with the bags as indices into it.

A bag is a 5 x 5 patch of pixels. Positive bags may overlap, but each of their pixels is stored
once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_train.data.bags import Bags
from hyperswath_train.recipes import BAG_SIDE

RIM = 2  # the width in pixels of the border that counts as a bag's surroundings
SIDE = BAG_SIDE + 2 * RIM
MOST_SAMPLED = 100_000  # pixels; thousands of positive bags bring many more in their rims


@dataclass(frozen=True, eq=False)
class TrainingPixels:
    """The pixels' spectra. `bags`, `around` and `negatives` hold indices into `spectra`."""

    spectra: Tensor  # (pixels, bands); zero where invalid
    valid: Tensor  # (pixels,)
    outside: Tensor  # (pixels,): valid, and in no positive bag
    bags: Tensor  # (positive bags, 25)
    around: Tensor  # (positive bags, 81): each bag with its rim
    negatives: Tensor  # (negative bags, 25)

    @classmethod
    def of(cls, bags: Bags) -> "TrainingPixels":
        offsets = np.indices((1, SIDE, SIDE)).reshape(3, -1).T - [0, RIM, RIM]
        places = (bags.positive_corners[:, None] + offsets).reshape(-1, 3)
        places, around = np.unique(places, axis=0, return_inverse=True)
        near = bags.training_scenes.cut(places, 1)[:, 0, 0]
        spectra = torch.from_numpy(np.concatenate([near, *bags.negatives]))
        valid, windows = spectra[:, 0].isfinite(), torch.from_numpy(around).reshape(-1, SIDE, SIDE)
        inner = windows[:, RIM:-RIM, RIM:-RIM].flatten(1)
        negatives = torch.arange(len(near), len(spectra)).reshape(len(bags.negatives), -1)
        outside = valid.index_fill(0, inner.flatten(), False)
        return cls(spectra.nan_to_num_(), valid, outside, inner, windows.flatten(1), negatives)

    def background(self, chosen: Tensor) -> BackgroundStats:
        return BackgroundStats.fit(self.spectra[chosen].numpy())

    def sample(self, chosen: Tensor) -> Array:
        """Return the spectra of the pixels in the mask `chosen`, thinned if they are very many."""
        return np.asarray(self.spectra.numpy()[evenly(np.flatnonzero(chosen), MOST_SAMPLED)])

    @cached_property
    def outside_stats(self) -> BackgroundStats:
        """The statistics of all pixels outside the positive bags, unmarked targets included."""
        return self.background(self.outside)

    def whitening(self, ridge: float) -> tuple[Tensor, Tensor]:
        """Return the mean and the whitening matrix of the pixels outside the positive bags."""
        return whitening_of(self.outside_stats, ridge)

    def whitened(self, indices: Tensor, mean: Tensor, whitener: Tensor) -> Tensor:
        """Return the whitened spectra of these pixels. Invalid pixels become zero."""
        return self.spectra[indices].sub_(mean).mul_(self.valid[indices][..., None]) @ whitener


def whitening_of(stats: BackgroundStats, ridge: float) -> tuple[Tensor, Tensor]:
    """Return a background's mean and whitening matrix, in float32."""
    return torch.tensor(stats.mean).float(), torch.tensor(stats.whitener(ridge)).float()


def evenly(rows: Array, most: int) -> Array:
    """Return at most `most` of the rows, evenly spaced."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
