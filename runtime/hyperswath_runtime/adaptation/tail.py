"""Thresholds from a sample of a flight's own scores, which may hold targets that nobody marked."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.thresholds import RATES

TAIL_SHARE = 0.003  # of the ground. An exponential tail is fitted to it, for the rates below it.
# A score this far along the way from the ground's median to the marked targets' is a target,
# whatever the rate.
CEILING = 0.87
# Targets in the sample lengthen the tail, and must not push the threshold past themselves. So the
# share of the way from the tail's start to the marked targets that is left is at least
# (rate / TAIL_SHARE) ** BEND.
BEND = 0.15


def fit_tail(scores: Array, usual: float, marked: float, least: float) -> tuple[float, Array]:
    """Return the score at which the tail starts, and the threshold for each of RATES.

    `usual` is the ground's median score and `marked` the marked targets'. The ceiling is at least
    `least`, which some of the scores must not exceed.
    """
    ceiling = np.fmax(usual + CEILING * (marked - usual), least)
    ground = np.sort(scores[scores <= ceiling])[::-1].astype(np.float64)
    count = min(max(1, int(TAIL_SHARE * len(ground))), len(ground) - 1)
    start, rarity = ground[count], RATES / TAIL_SHARE
    tail = start - (ground[: max(1, count)].mean() - start) * np.log(rarity)
    bent = start + max(marked - start, 0) * (1 - rarity**BEND)
    measured = ground[(RATES * len(ground)).astype(int)]
    return start, np.where(rarity < 1, np.minimum(tail, bent).clip(max=ceiling), measured)
