"""Fits both modes' thresholds on the background that training did not see."""

from collections.abc import Callable

import numpy as np
import torch

from hyperswath_core.arrays import Array, spans
from hyperswath_core.model.thresholds import Thresholds
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.context.tiling import TileScorer
from hyperswath_train.data.bags import Bags
from hyperswath_train.fitting.fit import FittedNetworks
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE

BAGS_AT_ONCE = 10
# If a larger share of the bags looks like the target, the background itself must look like it, and
# none is set aside.
MOST_SET_ASIDE = 0.25
LEAST_KEPT = 0.25  # a wide target is set aside only if this share of the bags remains


def pixel_thresholds(bags: Bags, fitted: FittedNetworks, pixel: Backend) -> Thresholds:
    spectra = bags.held_out, bags.positives
    return _fit(bags, fitted, lambda which, chosen: pixel.score([spectra[which][chosen]]))


def context_thresholds(bags: Bags, fitted: FittedNetworks, context: TileScorer) -> Thresholds:
    corners = bags.held_out_corners, bags.positive_corners
    return _fit(
        bags, fitted, lambda which, chosen: _in_context(bags, corners[which][chosen], context)
    )


def _fit(bags: Bags, fitted: FittedNetworks, score: Callable[[int, Array], Array]) -> Thresholds:
    """Fit one mode's thresholds. `score` scores some of the held-out (0) or positive (1) bags.

    Bags that clearly hold an unmarked target are set aside, because that target would otherwise set
    the threshold. So are those on a wide target.
    """
    clear = ~fitted.separation.is_target(torch.from_numpy(bags.held_out)).any(1).numpy()
    clear |= clear.mean() < 1 - MOST_SET_ASIDE
    if (clear & ~fitted.on_wide_target).mean() >= LEAST_KEPT:
        clear &= ~fitted.on_wide_target
    valid = np.isfinite(bags.held_out[clear, :, 0])
    best = bags.best_of_each_group(fitted.guess.pick.sum(1).numpy())
    peaks = np.where(bags.labels[best], np.nanmax(score(1, best), 1), np.nan)
    return Thresholds.fit(score(0, clear)[valid], np.nanmedian(peaks, 0))


def _in_context(bags: Bags, corners: Array, context: TileScorer) -> Array:
    """Return Context Mode's scores, (bags, 25, classes), for the bags at these corners."""
    parts = spans(len(corners), BAGS_AT_ONCE)
    return np.concatenate([_one_tile(bags, corners[part], context) for part in parts])


def _one_tile(bags: Bags, corners: Array, context: TileScorer) -> Array:
    """Score the bags as one tile, in which they are stacked one under another.

    Each bag comes with its halo, the border of extra pixels that Context Mode needs.
    """
    halo = context.halo
    side = BAG_SIDE + 2 * halo
    windows = bags.training_scenes.cut(corners - [0, halo, halo], side)
    scores = context.score_tile(np.concatenate(windows))
    rows = side * np.arange(len(corners))[:, None] + np.arange(BAG_SIDE)
    return np.asarray(scores[rows].reshape(len(corners), BAG_PIXELS, -1))
