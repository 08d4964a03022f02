"""Tests whether the other points of a class would have found each point.

The networks take too long to train once for each point, so a simpler detector stands in for them:
the whitened cosine to the other points' targets, which are guessed afresh without the point.
"""

from dataclasses import dataclass

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_core.model.describe import LeftOut
from hyperswath_core.model.model import TargetKind
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_train.data.bags import Bags
from hyperswath_train.data.first_guess import FirstGuess, guess_again
from hyperswath_train.data.pixels import evenly
from hyperswath_train.data.separation import TargetSeparation
from hyperswath_train.data.target_kinds import INPUT_RIDGE, RARE_FILL
from hyperswath_train.recipes import BAG_PIXELS
from hyperswath_train.vectors import length, unit

RATE = 1e-3  # a point is found if at most this share of the ground scores as high as its best pixel
MOST_TESTED = 200  # points of each class; of more, an even sample is tested
MOST_TURNS = 12  # more points than this are left out several at a time
MOST_GROUND = 20_000  # pixels
LEAST_CLEAR = 0.5  # if less of the ground is unlike the target, none of it is set aside


@dataclass(frozen=True, eq=False)
class _Candidates:
    """The 25 pixels at each of a class's points that are likeliest by their own evidence."""

    points: Array  # (points,): values of `Bags.groups`
    z: Array  # (points, 25, bands), whitened; zero where invalid
    merit: Array  # (points, 25): `FirstGuess.own_merit`
    searched: Array  # (points,): the number of bags that they were chosen from


def found_when_left_out(
    bags: Bags, guess: FirstGuess, separation: TargetSeparation, kind: TargetKind
) -> dict[int, bool]:
    """Return whether each point is found, by its group. A class's only point cannot be tested."""
    ground = _ground(bags, separation)
    stats = BackgroundStats.fit(ground)
    whitener = stats.whitener(INPUT_RIDGE[kind])
    ground = ((ground - stats.mean) @ whitener).astype(np.float32)
    classes = [
        _candidates(bags, guess, in_class, stats.mean, whitener) for in_class in bags.labels.T
    ]
    averages = [_direction(of_class.z, of_class.merit, kind) for of_class in classes]
    found: dict[int, bool] = {}
    for k, of_class in enumerate(classes):
        if len(of_class.points) > 1:
            rivals = np.delete(averages, k, 0)
            results = _test_class(of_class, rivals, ground, kind)
            found |= zip(of_class.points.tolist(), results.tolist(), strict=True)
    # A match was found by its likeness to a spectrum, so testing it would prove nothing.
    marked = bags.givens.marked
    return {group: found[group] for group in found if marked is None or group < marked}


def left_out_counts(bags: Bags, found: dict[int, bool]) -> LeftOut:
    """Return the results of `found_when_left_out` as a model stores them."""
    groups, first_bags = np.unique(bags.groups, return_index=True)
    tested = np.isin(groups, list(found))
    missed = np.isin(groups, [group for group in found if not found[group]])
    labels = bags.labels[first_bags]
    return LeftOut(
        tested=labels[tested].sum(0).tolist(),
        found=labels[tested & ~missed].sum(0).tolist(),
        missed=np.flatnonzero(missed).tolist(),
    )


def _test_class(candidates: _Candidates, rivals: Array, ground: Array, kind: TargetKind) -> Array:
    """Return whether each point is found. `rivals` holds the other classes' directions."""
    z, valid = candidates.z, np.isfinite(candidates.merit)
    turns = np.arange(len(z)) % MOST_TURNS
    # A region has more pixels that could score high by chance, so it must score higher.
    rates, found = RATE / candidates.searched, np.zeros(len(z), bool)
    for turn in np.unique(turns):
        out = turns == turn
        if kind == "unlike":  # they share no spectrum, so the other points have nothing to add
            scores, on_ground = length(z[out]), length(ground)
        else:
            direction = _direction(z[~out], candidates.merit[~out], kind)
            scores, on_ground = unit(z[out]) @ direction, unit(ground) @ direction
            scores[(unit(z[out]) @ rivals.T > scores[..., None]).any(2)] = -1
        scores[~valid[out]] = np.nan
        if kind == "patch":  # the ground may hold much more of the patch's material, unmarked
            found[out] = (on_ground >= np.nanmedian(scores, 1)[:, None]).mean(1) <= RARE_FILL
        else:
            found[out] = (on_ground >= np.nanmax(scores, 1)[:, None]).mean(1) <= rates[out]
    return found


def _direction(z: Array, merit: Array, kind: TargetKind) -> Array:
    """Return the direction of the target that these points share."""
    if kind == "patch":
        return unit(z.sum((0, 1)))
    share, trust = (x.numpy() for x in guess_again(torch.from_numpy(z), torch.from_numpy(merit)))
    return unit(trust @ unit(np.einsum("np,npb->nb", share, z)))


def _candidates(
    bags: Bags, guess: FirstGuess, in_class: Array, mean: Array, whitener: Array
) -> _Candidates:
    points = evenly(np.unique(bags.groups[in_class]), MOST_TESTED)
    spectra, merits, searched = [], [], []
    for point in points:
        of_point = bags.groups == point
        merit = guess.own_merit.numpy()[of_point].ravel()
        best = np.argsort(-merit, kind="stable")[:BAG_PIXELS]
        spectra.append(np.concatenate(bags.positives[of_point])[best])
        merits.append(merit[best])
        searched.append(of_point.sum())
    z = np.nan_to_num((np.array(spectra) - mean) @ whitener).astype(np.float32)
    return _Candidates(points, z, np.array(merits), np.array(searched))


def _ground(bags: Bags, separation: TargetSeparation) -> Array:
    """Return background pixels, without those that clearly are unmarked targets."""
    ground = evenly(bags.negatives, MOST_GROUND // BAG_PIXELS)
    ground = ground[np.isfinite(ground[..., 0])]
    clear = ~separation.is_target(torch.from_numpy(ground)).numpy()
    return np.asarray(ground[clear] if clear.mean() > LEAST_CLEAR else ground)
