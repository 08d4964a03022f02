"""Resampling spectra from one sensor's bands to another's, by a matrix product."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.bands import Bands

# Band centres count as equal within this fraction of the band spacing, since headers round their
# wavelengths.
SAME_CENTRE = 0.02
# Each wanted band needs a good input band within FARTHEST_SPACINGS times the wanted bands' spacing,
# or within FARTHEST_NM.
FARTHEST_SPACINGS, FARTHEST_NM = 2.5, 15.0
FWHM_PER_SIGMA = 2.3548


@dataclass(frozen=True, eq=False)
class Resampling:
    """Converts input spectra to the wanted bands, as `spectrum[used] @ matrix.T`."""

    bands: int  # the number of bands in an input spectrum
    used: Array
    matrix: Array  # (wanted bands, used); each row sums to 1

    def __call__(self, values: Array) -> Array:
        """Resample (..., used bands) to (..., wanted bands)."""
        spectra = values.reshape(-1, values.shape[-1])
        wanted = (self._sparse.astype(values.dtype, copy=False) @ spectra.T).T
        return np.ascontiguousarray(wanted).reshape(*values.shape[:-1], len(self.matrix))

    @cached_property
    def _sparse(self) -> Any:
        """The matrix in sparse form. A dense product's rounding depends on the number of rows."""
        from scipy.sparse import csr_array

        return csr_array(self.matrix)

    def approximate_inverse(self, wanted: Array) -> Array:
        """Roughly invert the resampling: estimate the used input bands from the wanted ones."""
        weights = np.abs(self.matrix)
        return np.asarray(wanted @ weights / weights.sum(0), np.float32)


def same_centres(ours: Bands, theirs: Bands) -> bool:
    """Return whether two sensors' band centres match. True also if either has no wavelengths."""
    a, b = ours.wavelength_nm, theirs.wavelength_nm
    if a is None or b is None:
        return True
    return len(a) == len(b) and bool(np.abs(a - b).max() <= SAME_CENTRE * _spacing(a))


def find_resampling(wanted: Bands, bands: int, used: Array, given: Bands) -> Resampling | None:
    """Return the resampling from the `given` sensor's good bands, or None if none is needed.

    The `wanted` sensor has `bands` bands, and only those in `used` are produced. Spectra are
    interpolated, and also blurred where the wanted bands are wider than the given ones.
    """
    same = same_centres(wanted, given)
    if same and (given.good is None or len(given.good) != bands or given.good[used].all()):
        return None
    target, source, unit, farthest = wanted.wavelength_nm, given.wavelength_nm, " nm", FARTHEST_NM
    if target is None or source is None:
        target = source = np.arange(bands, dtype=float)
        unit, farthest = " (band numbers)", 0
    order = np.argsort(source, kind="stable")
    order = order if given.good is None else order[given.good[order]]
    centres, good_centres, step = target[used], source[order], _spacing(target)
    if len(good_centres) < 2:
        raise InputError("The scene has fewer than two good bands.")

    missing = np.abs(centres[:, None] - good_centres).min(1) > max(
        FARTHEST_SPACINGS * step, farthest
    )
    beyond = np.maximum(good_centres[0] - centres, centres - good_centres[-1])
    missing |= beyond > max(step, _spacing(source) / 2) * (1 + SAME_CENTRE)
    if missing.any():
        raise InputError(
            f"The scene's good bands, {good_centres[0]:g} to {good_centres[-1]:g}{unit}, "
            f"do not cover the model's, {centres.min():g} to {centres.max():g}: there is none "
            f"near {missing.sum()} of them, from {centres[missing].min():g} to "
            f"{centres[missing].max():g}."
        )

    blur = np.zeros(len(used))
    if not same:
        both_have_widths = wanted.fwhm_nm is not None and given.fwhm_nm is not None
        wanted_widths = _widths(target, wanted.fwhm_nm if both_have_widths else None)[used]
        given_widths = np.interp(
            centres,
            good_centres,
            _widths(source, given.fwhm_nm if both_have_widths else None)[order],
        )
        blur = np.sqrt((wanted_widths**2 - given_widths**2).clip(0)) / FWHM_PER_SIGMA
    matrix, nodes = np.zeros((len(used), len(source))), np.linspace(-3, 3, 49)
    for node, weight in zip(nodes, np.exp(-(nodes**2) / 2), strict=True):
        at = np.clip(centres + node * blur, *_blur_limits(centres, good_centres))
        matrix[:, order] += weight * _interpolation(good_centres, at)
    matrix[np.abs(matrix) < 1e-4 * matrix.sum(1, keepdims=True)] = 0
    needed = np.flatnonzero(matrix.any(0))
    return Resampling(len(source), needed, matrix[:, needed] / matrix.sum(1, keepdims=True))


def _spacing(centres: Array) -> float:
    return float(np.median(np.diff(np.sort(centres)))) if len(centres) > 1 else 0.0


def _widths(centres: Array, fwhm: Array | None) -> Array:
    return np.full(len(centres), _spacing(centres)) if fwhm is None else fwhm


def _blur_limits(centres: Array, known: Array) -> tuple[Array, Array]:
    """Return limits for each band's blur. They are symmetric, so that the band keeps its centre."""
    room = np.minimum(centres - known[0], known[-1] - centres).clip(0)
    return centres - room, centres + room


def _interpolation(known: Array, at: Array) -> Array:
    """Return the matrix that interpolates from the wavelengths `known` to the wavelengths `at`.

    Interpolation is Catmull-Rom between evenly spaced bands, and linear elsewhere.
    """
    left = (np.searchsorted(known, at) - 1).clip(0, len(known) - 2)
    neighbours = (left[:, None] + np.arange(-1, 3)).clip(0, len(known) - 1)
    gaps = np.diff(known[neighbours])
    t = ((at - known[left]) / gaps[:, 1].clip(1e-9)).clip(-1, 2)
    linear = np.stack([0 * t, 1 - t, t, 0 * t], 1)
    bend = t * (1 - t) / 2 * (gaps.max(1) < 1.3 * gaps.min(1))
    cubic = bend[:, None] * np.stack([t - 1, 2 - 3 * t, 3 * t - 1, -t], 1)
    weights = np.zeros((len(at), len(known)))
    np.add.at(weights, (np.arange(len(at))[:, None], neighbours), linear + cubic)
    return weights
