"""The classical detectors, all on one set of background statistics.

Each takes z = (x - mean) W, the whitened spectra, and s, a whitened target.
"""

from collections.abc import Callable

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.background import Background

SUBSPACE_RANK = 3
MI_ROUNDS = 50


def rx(z: Array) -> Array:
    """z'z (Reed and Yu)."""
    return np.asarray(np.einsum("...b,...b->...", z, z))


def matched_filter(z: Array, target: Array) -> Array:
    """s'z / s's."""
    return np.asarray(z @ target / (target @ target))


def ace(z: Array, target: Array) -> Array:
    """s'z / (|s| |z|). This is the signed form; its square is the other in common use."""
    return np.asarray(z @ _unit(target) / np.sqrt(rx(z)).clip(1e-30))


def subspace_matched_filter(z: Array, targets: Array) -> Array:
    """|P z|^2, with P the projection on the leading directions of the (targets, bands)."""
    return rx(z @ np.linalg.svd(targets, full_matrices=False)[2][:SUBSPACE_RANK].T)


def multiple_instance_signature(bags: Array, background_mean: Array) -> tuple[Array, Array]:
    """The direction that each bag's best pixel shares, and which pixel that is in each.

    Zare, Jiao and Glenn (2018): MI-SMF on whitened (bags, pixels, bands), MI-ACE on their unit
    vectors. NaN pixels are passed over.
    """

    def responses(directions: Array) -> Array:
        return np.asarray(np.nan_to_num(bags @ directions.T, nan=-np.inf))

    starts = _unit(bags[np.isfinite(bags[..., 0])])
    direction = starts[(responses(starts).max(1).mean(0) - starts @ background_mean).argmax()]
    for _ in range(MI_ROUNDS):
        best = responses(direction).argmax(1)
        direction = _unit(bags[np.arange(len(bags)), best].mean(0) - background_mean)
    return direction, best


def classical_detectors(
    pixels: Array, target: Array, bags: Array
) -> Callable[[Array], dict[str, Array]]:
    """A function from spectra to each detector's scores, for one class.

    `pixels` is a sample of the background. MF and ACE are given `target`; the others have only
    the training `bags`.
    """
    background = Background.fit(pixels)
    whitener = background.whitener()

    def whiten(spectra: Array) -> Array:
        return np.asarray((spectra - background.mean) @ whitener)

    sample, signature = whiten(pixels[np.isfinite(pixels[:, 0])]), whiten(target)
    bags = whiten(bags[np.isfinite(bags[..., 0]).any(1)])
    for_ace, _ = multiple_instance_signature(_unit(bags), _unit(sample).mean(0))
    for_smf, best = multiple_instance_signature(bags, sample.mean(0))

    def detect(spectra: Array) -> dict[str, Array]:
        z = whiten(spectra)
        return {
            "MI-ACE": ace(z, for_ace),
            "MI-SMF": matched_filter(z, for_smf),
            "ACE": ace(z, signature),
            "MF": matched_filter(z, signature),
            "SMF": subspace_matched_filter(z, bags[np.arange(len(bags)), best]),
            "RX": rx(z),
        }

    return detect


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30))
