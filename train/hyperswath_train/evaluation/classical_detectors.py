"""The classical detectors, all on one set of background statistics.

Each takes z = (x - mean) W, the whitened spectra, and s, a whitened target or rows of them.
"""

from collections.abc import Callable

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.background import BackgroundStats

SUBSPACE_RANK = 3
MI_ROUNDS = 50


def rx(z: Array) -> Array:
    """z'z (Reed and Yu)."""
    return np.asarray(np.einsum("...b,...b->...", z, z))


def matched_filter(z: Array, target: Array) -> Array:
    """s'z / s's."""
    return np.asarray(z @ target.T / rx(target))


def ace(z: Array, target: Array) -> Array:
    """s'z / (|s| |z|). This is the signed form; its square is the other in common use."""
    return np.asarray(_unit(z) @ _unit(target).T)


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
    pixels: Array, targets: Array, bags: Array
) -> Callable[[Array], dict[str, Array]]:
    """A function from spectra to each detector's scores, (..., classes).

    `pixels` is a sample of the background. MF and ACE are given each class's row of `targets`; the
    others have only its training `bags`.
    """
    background = BackgroundStats.fit(pixels)
    mean, whitener = (x.astype(np.float32) for x in (background.mean, background.whitener()))

    def whiten(spectra: Array) -> Array:
        return np.asarray((spectra - mean) @ whitener)

    sample, signatures = whiten(pixels[np.isfinite(pixels[:, 0])]), whiten(targets)
    middle, unit_middle = (x.mean(0, np.float64) for x in (sample, _unit(sample)))
    for_ace, for_smf, picks = np.empty_like(signatures), np.empty_like(signatures), []
    for k, padded in enumerate(bags):
        own = whiten(padded[np.isfinite(padded[..., 0]).any(1)])
        for_ace[k], _ = multiple_instance_signature(_unit(own), unit_middle)
        for_smf[k], best = multiple_instance_signature(own, middle)
        picks.append(own[np.arange(len(own)), best])

    def detect(spectra: Array) -> dict[str, Array]:
        z = whiten(spectra)
        return {
            "MI-ACE": ace(z, for_ace),
            "MI-SMF": matched_filter(z, for_smf),
            "ACE": ace(z, signatures),
            "MF": matched_filter(z, signatures),
            "SMF": np.stack([subspace_matched_filter(z, own) for own in picks], -1),
            "RX": rx(z)[..., None].repeat(len(picks), -1),
        }

    return detect


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt(rx(vectors)).clip(1e-30)[..., None])
