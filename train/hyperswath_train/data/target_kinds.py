"""Decides from the points which kind of target a model looks for.

- `alike`: the targets share a spectrum. This is the usual kind.
- `unlike`: they share only that they stand out, as cars of many colours do.
- `patch`: they fill their bags (5 x 5 patches) and continue beyond them, as a crop does.
- `spectrum`: the user gave their spectrum, so there is nothing to decide.

Each test measures something at the points, and asks what share of the ground measures as high. A
point is always compared with the other points, since it would match itself.
"""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import normalize

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import TargetKind
from hyperswath_core.scenes.background import RIDGE, BackgroundStats
from hyperswath_train.data.bags import LEAST_BACKGROUND, Bags
from hyperswath_train.data.first_guess import FirstGuess
from hyperswath_train.data.marked_targets import MarkedTargets, cut_windows, without_rim
from hyperswath_train.data.pixels import TrainingPixels
from hyperswath_train.data.separation import TargetSeparation
from hyperswath_train.recipes import BAG_SIDE
from hyperswath_train.vectors import length, unit

# Ridges of three whitenings. The fine one responds to faint differences, the coarse one to
# materials, and the plain one hardly whitens at all, so that it measures ordinary distance.
FINE, COARSE, PLAIN = RIDGE, 1e-1, 1e2
# The ridge with which the networks' input is whitened.
INPUT_RIDGE: dict[TargetKind, float] = {
    "alike": FINE,
    "spectrum": 3e-3,
    "patch": 1e-2,
    "unlike": PLAIN,
}
GROUND_WINDOWS = 300  # background bags, with their rims, that the points' bags are compared with

STANDS_OUT = 2.5e-3  # at most this share of the ground is further from its mean than `unlike` ones
LEAST_GAIN = 10  # targets that stand out are still alike if likeness cuts that share by this factor
SAME_MATERIAL = 0.9  # they are also alike if their whitened cosine to each other reaches this

RARE_FILL = 0.1  # at most this share of the ground is more like a patch than its own typical pixel
FLAT = 0.4  # at least this share of the ground's bags has more contrast than a patch's
# Over this share of the ground's bags holds as good a match for the odd pixels in a patch's bags.
COMMON_MATCH = 0.01
PATCH_QUANTILE = 0.25  # ground more like a patch than this share of its pixels is more of the patch

# For a `spectrum`, this share of the ground is kept out of the background; see `without_suspects`.
SUSPECT_RIDGE, SUSPECT_SHARE = 1e-2, 0.02


def kind_of(bags: Bags, pixels: TrainingPixels, marked: MarkedTargets) -> TargetKind:
    """Return the kind of the one class that `marked` describes."""
    points, stats = len(marked.trust), pixels.outside_stats
    ground = pixels.sample(pixels.outside) - stats.mean
    if points >= 3 and _only_stand_out(marked, stats, ground):
        return "unlike"
    # `as_patch` may keep as little as half of the ground as background.
    if points >= 2 and len(ground) > 2 * LEAST_BACKGROUND and _fill_bags(marked, stats, ground):
        ground_windows = cut_windows(bags, bags.negative_corners[:GROUND_WINDOWS])
        if _hold_no_object(marked, stats, ground_windows):
            return "patch"
    return "alike"


def as_patch(
    bags: Bags,
    pixels: TrainingPixels,
    guess: FirstGuess,
    separation: TargetSeparation,
    marked: MarkedTargets,
) -> TargetSeparation:
    """Make all of each point's best bag the target, and keep its like out of the background."""
    mean, whitener = pixels.whitening(INPUT_RIDGE["patch"])
    direction = normalize((torch.from_numpy(marked.bags.mean((0, 1))) - mean) @ whitener, dim=0)
    cosine = normalize((pixels.spectra - mean) @ whitener, dim=1) @ direction
    best = torch.from_numpy(bags.best_of_each_group(guess.pick.sum(1).numpy()))
    is_target = torch.zeros_like(pixels.bags, dtype=torch.bool)
    is_target[best] = pixels.valid[pixels.bags[best]]
    limit = cosine[pixels.bags[is_target]].quantile(PATCH_QUANTILE)
    clean = pixels.outside & (cosine < limit.maximum(cosine[pixels.outside].median()))
    local = pixels.spectra[clean].mean(0).expand_as(separation.local)
    return replace(separation, weight=is_target.float(), clean=clean, local=local)


def without_suspects(
    pixels: TrainingPixels, separation: TargetSeparation, marked: list[MarkedTargets]
) -> TargetSeparation:
    """Keep the ground that is most like a given spectrum out of the background.

    It may be the target, as the camera sees it, so it is taught neither way.
    """
    mean, whitener = pixels.whitening(SUSPECT_RIDGE)
    spectra = torch.tensor(np.array([of_class.spectra.mean(0) for of_class in marked])).float()
    directions = normalize((spectra - mean) @ whitener, dim=1)
    cosine = (normalize((pixels.spectra - mean) @ whitener, dim=1) @ directions.T).amax(1)
    limit = cosine[pixels.outside].quantile(1 - SUSPECT_SHARE)
    return replace(separation, clean=separation.clean & (cosine < limit))


def _only_stand_out(marked: MarkedTargets, stats: BackgroundStats, ground: Array) -> bool:
    """Return whether distance from the mean finds the targets, and their likeness adds little."""
    fine, plain, bags = stats.whitener(FINE), stats.whitener(PLAIN), marked.bags - stats.mean
    by_distance = _share_reaching(length(ground @ plain)[:, None], length(bags @ plain).max(1))
    targets = unit((marked.spectra - stats.mean) @ fine)
    others = unit(targets.sum(0) - targets)
    if by_distance > STANDS_OUT or np.median((targets * others).sum(1)) >= SAME_MATERIAL:
        return False
    by_likeness = _share_reaching(
        unit(ground @ fine) @ others.T, _cosines(bags @ fine, others).max(1)
    )
    return by_distance <= LEAST_GAIN * by_likeness


def _fill_bags(marked: MarkedTargets, stats: BackgroundStats, ground: Array) -> bool:
    """Return whether the bags' typical pixels are one material, which is rare elsewhere."""
    coarse = stats.whitener(COARSE)
    bags = (marked.bags - stats.mean) @ coarse
    fills = np.median(bags, 1)
    others = unit(fills.sum(0) - fills)
    typical = np.median(_cosines(bags, others), 1)
    return _share_reaching(unit(ground @ coarse) @ others.T, typical) <= RARE_FILL


def _hold_no_object(marked: MarkedTargets, stats: BackgroundStats, ground_windows: Array) -> bool:
    """Return whether the bags are as flat as the ground's, and share no odd pixel."""
    fine, plain = stats.whitener(FINE), stats.whitener(PLAIN)
    bags, ground = (
        without_rim(windows) - np.median(windows, (1, 2))[:, None]
        for windows in (marked.windows, ground_windows)
    )
    contrast = _share_reaching(length(ground @ plain).max(1)[:, None], length(bags @ plain).max(1))
    gaps = np.abs(marked.corners[:, None] - marked.corners)
    apart = (gaps[..., 0] > 0) | (gaps[..., 1:].max(2) >= BAG_SIDE)  # no pixel in common
    others = unit(apart @ unit(np.einsum("np,npb->nb", marked.weight, bags) @ fine))
    matches = _share_reaching(
        (unit(ground @ fine) @ others.T).max(1), _cosines(bags @ fine, others).max(1)
    )
    return contrast >= FLAT and matches > COMMON_MATCH


def _share_reaching(ground: Array, values: Array) -> float:
    """Return, for the median point, the share of its column of `ground` that reaches its value."""
    shares = ((ground >= values).sum(0) + 1) / len(ground)
    return float(np.exp(np.median(np.log(shares))))


def _cosines(bags: Array, directions: Array) -> Array:
    """Return each pixel's cosine to its own bag's direction, (bags, 25)."""
    return np.asarray(np.einsum("npb,nb->np", unit(bags), directions))
