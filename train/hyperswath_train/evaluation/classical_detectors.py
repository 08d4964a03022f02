"""The classical detectors, which all share one set of background statistics.

Each takes whitened spectra, z = (x - mean) W. In the formulas, s is a whitened target spectrum;
several targets may be passed as rows.
"""

from collections.abc import Callable

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_train.vectors import unit

SUBSPACE_RANK = 3
MI_ROUNDS = 50  # iterations of the multiple-instance (MI) search


def rx(z: Array) -> Array:
    """Return the RX anomaly score of Reed and Yu, z'z."""
    return np.asarray(np.einsum("...b,...b->...", z, z))


def matched_filter(z: Array, target: Array) -> Array:
    """Return the matched filter's score, s'z / s's."""
    return np.asarray(z @ target.T / rx(target))


def ace(z: Array, target: Array) -> Array:
    """Return the adaptive cosine estimator, s'z / (|s| |z|).

    This is the signed form; its square is also in common use.
    """
    return np.asarray(unit(z) @ unit(target).T)


def subspace_matched_filter(z: Array, targets: Array) -> Array:
    """Return |P z|^2, where P projects on the leading directions of `targets`, (targets, bands)."""
    return rx(z @ np.linalg.svd(targets, full_matrices=False)[2][:SUBSPACE_RANK].T)


def multiple_instance_signature(bags: Array, background_mean: Array) -> tuple[Array, Array]:
    """Return the direction that the bags' best pixels share, and each bag's best pixel's index.

    A bag is a patch of pixels of which at least one holds the target. The method is that of Zare,
    Jiao and Glenn (2018): MI-SMF if `bags` is whitened (bags, pixels, bands), and MI-ACE if it
    holds their unit vectors. NaN pixels are ignored.
    """

    def responses(directions: Array) -> Array:
        return np.asarray(np.nan_to_num(bags @ directions.T, nan=-np.inf))

    starts = unit(bags[np.isfinite(bags[..., 0])])
    direction = starts[(responses(starts).max(1).mean(0) - starts @ background_mean).argmax()]
    for _ in range(MI_ROUNDS):
        best = responses(direction).argmax(1)
        direction = unit(bags[np.arange(len(bags)), best].mean(0) - background_mean)
    return direction, best


def classical_detectors(
    pixels: Array, targets: Array, bags: Array
) -> Callable[[Array], dict[str, Array]]:
    """Return a function that maps spectra to each detector's scores, (..., classes).

    `pixels` is a sample of the background. MF and ACE are given each class's row of `targets`.
    MI-ACE, MI-SMF and SMF have only the class's training `bags`, and RX uses no target.
    """
    background = BackgroundStats.fit(pixels)
    mean, whitener = (x.astype(np.float32) for x in (background.mean, background.whitener()))

    def whiten(spectra: Array) -> Array:
        return np.asarray((spectra - mean) @ whitener)

    sample, signatures = whiten(pixels[np.isfinite(pixels[:, 0])]), whiten(targets)
    sample_mean, unit_sample_mean = (x.mean(0, np.float64) for x in (sample, unit(sample)))
    mi_ace_targets, mi_smf_targets, picks = np.empty_like(signatures), np.empty_like(signatures), []
    for k, padded in enumerate(bags):
        whitened = whiten(padded[np.isfinite(padded[..., 0]).any(1)])
        mi_ace_targets[k], _ = multiple_instance_signature(unit(whitened), unit_sample_mean)
        mi_smf_targets[k], best = multiple_instance_signature(whitened, sample_mean)
        picks.append(whitened[np.arange(len(whitened)), best])

    def detect(spectra: Array) -> dict[str, Array]:
        z = whiten(spectra)
        return {
            "MI-ACE": ace(z, mi_ace_targets),
            "MI-SMF": matched_filter(z, mi_smf_targets),
            "ACE": ace(z, signatures),
            "MF": matched_filter(z, signatures),
            "SMF": np.stack([subspace_matched_filter(z, whitened) for whitened in picks], -1),
            "RX": rx(z)[..., None].repeat(len(picks), -1),
        }

    return detect
