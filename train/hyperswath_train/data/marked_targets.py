"""The targets at one class's points, and the few spectra that stand for them in flight.

Each point is represented by its best bag: the 5 x 5 patch most likely to hold its target.
"""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import TargetKind
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_train.data.bags import Bags
from hyperswath_train.data.first_guess import FirstGuess
from hyperswath_train.data.pixels import RIM, SIDE, evenly
from hyperswath_train.data.separation import TargetSeparation
from hyperswath_train.recipes import BAG_PIXELS
from hyperswath_train.vectors import length, unit

MOST_MARKED = 200  # points that are looked at, and spectra that are kept, for each class
MOST_EXEMPLARS = 32  # for each class
LEAST_TRUST = 0.3  # a point that the first guess trusts less than this is left out
# This many times a background pixel's squared whitened length is taken to be the background that is
# mixed into a target, and not a trait of that target.
HOST_ALLOWANCE = 1.5


@dataclass(frozen=True, eq=False)
class MarkedTargets:
    """The best bag of each of one class's points, or of an even sample if there are many."""

    windows: Array  # (points, 9, 9, bands): each bag with its rim; see `cut_windows`
    weight: Array  # (points, 25): how likely each pixel is to be the target; each row sums to 1
    trust: Array  # (points,): `FirstGuess.trust`
    corners: Array  # (points, 3): scene, line and sample

    @classmethod
    def of(
        cls, bags: Bags, guess: FirstGuess, separation: TargetSeparation, class_id: int
    ) -> "MarkedTargets":
        best = bags.best_of_each_group(guess.pick.sum(1).numpy())
        best = evenly(best[bags.labels[best, class_id]], MOST_MARKED)
        corners, weight = bags.positive_corners[best], separation.weight.numpy()[best] + 1e-30
        weight /= weight.sum(1, keepdims=True)
        return cls(cut_windows(bags, corners), weight, guess.trust.numpy()[best], corners)

    @property
    def bags(self) -> Array:
        """The bags without their rims, (points, 25, bands)."""
        return without_rim(self.windows)

    @property
    def spectra(self) -> Array:
        """Each point's target, (points, bands): the weighted mean of its bag."""
        return np.asarray(np.einsum("np,npb->nb", self.weight, self.bags))


@dataclass(frozen=True, eq=False)
class TargetSpectra:
    """What a model keeps of one class's targets. Both arrays are (spectra, used bands)."""

    exemplars: Array  # how the targets differ from the background's mean; the first is the average
    marked: Array  # the targets as they were seen


def target_spectra(
    marked: MarkedTargets, kind: TargetKind, background: BackgroundStats, ground: Array
) -> TargetSpectra:
    """Summarise one class. `ground` holds pixels of the background that `background` describes."""
    if kind == "patch":
        pixels = np.concatenate(marked.bags)
        average = pixels.mean(0, keepdims=True) - background.mean
        return TargetSpectra(average, evenly(pixels, MOST_MARKED))
    trusted = marked.trust >= min(LEAST_TRUST, marked.trust.max())
    return TargetSpectra(_exemplars(marked, trusted, background, ground), marked.spectra[trusted])


def _exemplars(
    marked: MarkedTargets, trusted: Array, background: BackgroundStats, ground: Array
) -> Array:
    """Return the targets' average, and then each trusted target that differs from it.

    A target keeps its difference only as far as that is more than the background mixed into it
    could explain. So faint targets give one exemplar, and varied objects give many.
    """
    whitener = background.whitener()
    z = (marked.spectra - background.mean) @ whitener
    shared = unit((marked.trust * length(z) ** 0.5) @ unit(z))
    along = (z @ shared)[:, None] * shared
    host = np.median(length((ground - background.mean) @ whitener) ** 2)
    kept = np.clip(1 - HOST_ALLOWANCE * host / np.maximum(length(z - along) ** 2, 1e-9), 0, 1)
    distinct = (along + kept[:, None] * (z - along))[trusted & (kept > 0)]
    whitened = np.vstack([np.median(z @ shared) * shared, distinct])[:MOST_EXEMPLARS]
    return np.asarray(whitened @ np.linalg.inv(whitener))


def cut_windows(bags: Bags, corners: Array) -> Array:
    """Return the bags at these corners with their rims, (bags, 9, 9, bands).

    An invalid pixel is replaced by its window's median.
    """
    windows = bags.training_scenes.cut(corners - [0, RIM, RIM], SIDE)
    for window in windows:
        if (invalid := np.isnan(window[..., 0])).any():
            window[invalid] = np.median(window[~invalid], 0)
    return windows


def without_rim(windows: Array) -> Array:
    return windows[:, RIM:-RIM, RIM:-RIM].reshape(len(windows), BAG_PIXELS, -1)
