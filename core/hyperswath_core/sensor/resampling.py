"""From one sensor's bands to another's, as a matrix."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.bands import Bands

SAME_CENTRE = 0.02  # of the band spacing; headers round their wavelengths
# A wanted band needs a good one within this many of its own spacings, or within FARTHEST_NM.
FARTHEST_SPACINGS, FARTHEST_NM = 2.5, 15.0
FWHM_PER_SIGMA = 2.3548


@dataclass(frozen=True, eq=False)
class Resampling:
    """The wanted bands are `spectrum[used] @ matrix.T`."""

    bands: int  # in the spectra that it is given
    used: Array
    matrix: Array  # (wanted bands, used); each row sums to 1

    def __call__(self, values: Array) -> Array:
        """(..., used) to (..., wanted bands)."""
        return np.asarray(values @ self.matrix.T.astype(values.dtype))

    def spread_back(self, wanted: Array) -> Array:
        """Roughly what the used bands hold, given the wanted ones."""
        weights = np.abs(self.matrix)
        return np.asarray(wanted @ weights / weights.sum(0), np.float32)


def same_centres(ours: Bands, theirs: Bands) -> bool:
    """True too where either does not say."""
    a, b = ours.wavelength_nm, theirs.wavelength_nm
    if a is None or b is None:
        return True
    return len(a) == len(b) and bool(np.abs(a - b).max() <= SAME_CENTRE * _spacing(a))


def find_resampling(wanted: Bands, bands: int, used: Array, given: Bands) -> Resampling | None:
    """How to get the `used` of the `bands` wanted from the good ones given; None if they are there.

    Spectra are interpolated, and blurred where the wanted bands are the wider.
    """
    same = same_centres(wanted, given)
    if same and (given.good is None or len(given.good) != bands or given.good[used].all()):
        return None
    to, source, unit, farthest = wanted.wavelength_nm, given.wavelength_nm, " nm", FARTHEST_NM
    if to is None or source is None:
        to = source = np.arange(bands, dtype=float)
        unit, farthest = " (band numbers)", 0
    order = np.argsort(source, kind="stable")
    order = order if given.good is None else order[given.good[order]]
    centres, known, step = to[used], source[order], _spacing(to)
    if len(known) < 2:
        raise InputError("The scene has fewer than two good bands.")

    missing = np.abs(centres[:, None] - known).min(1) > max(FARTHEST_SPACINGS * step, farthest)
    beyond = np.maximum(known[0] - centres, centres - known[-1])
    missing |= beyond > max(step, _spacing(source) / 2) * (1 + SAME_CENTRE)
    if missing.any():
        raise InputError(
            f"The scene's good bands, {known[0]:g} to {known[-1]:g}{unit}, do not cover the "
            f"model's, {centres.min():g} to {centres.max():g}: there is none near "
            f"{missing.sum()} of them, from {centres[missing].min():g} to "
            f"{centres[missing].max():g}."
        )

    blur = np.zeros(len(used))
    if not same:
        stated = wanted.fwhm_nm is not None and given.fwhm_nm is not None
        ours = _widths(to, wanted.fwhm_nm if stated else None)[used]
        theirs = np.interp(
            centres, known, _widths(source, given.fwhm_nm if stated else None)[order]
        )
        blur = np.sqrt((ours**2 - theirs**2).clip(0)) / FWHM_PER_SIGMA
    matrix, nodes = np.zeros((len(used), len(source))), np.linspace(-3, 3, 49)
    for node, weight in zip(nodes, np.exp(-(nodes**2) / 2), strict=True):
        at = np.clip(centres + node * blur, *_reach(centres, known))
        matrix[:, order] += weight * _interpolation(known, at)
    matrix[np.abs(matrix) < 1e-4 * matrix.sum(1, keepdims=True)] = 0
    needed = np.flatnonzero(matrix.any(0))
    return Resampling(len(source), needed, matrix[:, needed] / matrix.sum(1, keepdims=True))


def _spacing(centres: Array) -> float:
    return float(np.median(np.diff(np.sort(centres)))) if len(centres) > 1 else 0.0


def _widths(centres: Array, fwhm: Array | None) -> Array:
    return np.full(len(centres), _spacing(centres)) if fwhm is None else fwhm


def _reach(centres: Array, known: Array) -> tuple[Array, Array]:
    """Limits for each band's blur, even on both sides so that it keeps its centre."""
    room = np.minimum(centres - known[0], known[-1] - centres).clip(0)
    return centres - room, centres + room


def _interpolation(known: Array, at: Array) -> Array:
    """(at, known) weights: Catmull-Rom between evenly spaced bands, and linear elsewhere."""
    left = (np.searchsorted(known, at) - 1).clip(0, len(known) - 2)
    four = (left[:, None] + np.arange(-1, 3)).clip(0, len(known) - 1)
    gaps = np.diff(known[four])
    t = ((at - known[left]) / gaps[:, 1].clip(1e-9)).clip(-1, 2)
    linear = np.stack([0 * t, 1 - t, t, 0 * t], 1)
    bend = t * (1 - t) / 2 * (gaps.max(1) < 1.3 * gaps.min(1))
    cubic = bend[:, None] * np.stack([t - 1, 2 - 3 * t, 3 * t - 1, -t], 1)
    weights = np.zeros((len(at), len(known)))
    np.add.at(weights, (np.arange(len(at))[:, None], four), linear + cubic)
    return weights
