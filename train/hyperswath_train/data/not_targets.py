"""The spectra of the ground that the user has marked as no target."""

import logging

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_train.data.bags import BAG_OFFSETS, Bags, bags_at
from hyperswath_train.data.first_guess import FirstGuess
from hyperswath_train.data.separation import TARGET_SHARE, TargetSeparation
from hyperswath_train.recipes import BAG_PIXELS

log = logging.getLogger(__name__)

MOST_KEPT = 256  # spectra; of more, those most like a target are kept
# A bag's pixels are weighted by this power of their matched filter's response, so that the pixel
# that raised an alarm outweighs the ground around it.
POWER, LEAST_RESPONSE = 4, 0.01


def not_target_spectra(bags: Bags, guess: FirstGuess, separation: TargetSeparation) -> Array | None:
    """Return two spectra for each bag at the marks, and those that were given, or else None."""
    givens = bags.givens
    parts = list(givens.not_target_spectra)
    if givens.not_targets:
        corners, spectra = bags_at(bags.training_scenes, givens.not_targets)
        targets = set(
            map(tuple, _places(bags.positive_corners)[guess.share > TARGET_SHARE].tolist())
        )
        is_target = [[tuple(x) in targets for x in bag] for bag in _places(corners).tolist()]
        if np.any(is_target):
            log.warning("Some marks of no target overlap a marked target, which stays a target.")
        usable = np.isfinite(spectra[..., 0]) & ~np.array(is_target)
        spectra, usable = np.nan_to_num(spectra[usable.any(1)]), usable[usable.any(1)]
        weights = usable * _response(spectra, separation).clip(LEAST_RESPONSE) ** POWER
        parts.append(np.einsum("np,npb->nb", weights / weights.sum(1, keepdims=True), spectra))
        # A mark may be exact, as a detection is, so the pixel in the middle is kept as well.
        parts.append(spectra[usable[:, BAG_PIXELS // 2], BAG_PIXELS // 2])
    if not sum(map(len, parts)):
        return None
    kept = np.concatenate(parts, dtype=np.float32)
    return np.asarray(kept[np.argsort(-_response(kept, separation), kind="stable")[:MOST_KEPT]])


def _places(corners: Array) -> Array:
    """Return the scene, line and sample of each pixel of the bags, (bags, 25, 3)."""
    return np.asarray(corners[:, None] + np.insert(BAG_OFFSETS, 0, 0, axis=1))


def _response(spectra: Array, separation: TargetSeparation) -> Array:
    centred = torch.from_numpy(spectra) - separation.mean
    return np.asarray((centred @ separation.filters).amax(-1).numpy())
