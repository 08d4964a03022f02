"""One measured spectrum, and its values in a camera's bands."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.resampling import FWHM_PER_SIGMA, same_centres

Quantity = Literal["reflectance", "other", "unknown"]

# Libraries leave out the rows where water vapour absorbs. A step between two wavelengths is such a
# gap if it is over GAP_STEPS times the steps around it, and over GAP_NM.
GAP_STEPS, GAP_NM = 4, 30.0
# A band outside the data still counts as covered within this fraction of its width.
REACH = 0.25


@dataclass(frozen=True, eq=False)
class Spectrum:
    """One entry of a spectrum file."""

    name: str  # the entry's own name
    label: str  # its class, which the measurements of one material share
    values: Array  # reflectance is from 0 to 1; NaN where the file has no data
    wavelength_nm: Array | None  # None if the file has one row for each of the scene's bands
    quantity: Quantity  # "other" is radiance or counts; "unknown" if the file does not say
    source: str  # the file's path, for messages

    def for_bands(self, bands: Bands, count: int, used: Array) -> Array:
        """Return the values in the `used` bands of a camera that has `count` bands.

        A band that the spectrum does not cover is NaN.
        """
        values, centres = np.asarray(self.values, float), bands.wavelength_nm
        if self.wavelength_nm is None or centres is None:
            self._check_one_value_per_band(count)
            return np.asarray(values[used])
        order = np.argsort(self.wavelength_nm, kind="stable")
        known, values = self.wavelength_nm[order], values[order]
        if same_centres(Bands(np.sort(centres)), Bands(known)):
            # The spectrum is already in this camera's bands, and must not be blurred again.
            return np.asarray(values[_ranks(centres)][used])
        widths = _local_steps(centres) if bands.fwhm_nm is None else bands.fwhm_nm
        return _band_averages(known, values, centres[used], widths[used])

    def _check_one_value_per_band(self, count: int) -> None:
        if len(self.values) == count:
            return
        start = f"{self.source} has {len(self.values)} values for {self.name!r}"
        if self.wavelength_nm is None:
            raise InputError(
                f"{start}, and the scene has {count} bands. Give one row for each band, or add a "
                "column named wavelength."
            )
        raise InputError(
            f"{start}, and the scene's {count} bands have no wavelengths to match them to. Give "
            "the scene's with --wavelengths FILE."
        )


def _band_averages(known: Array, values: Array, centres: Array, widths: Array) -> Array:
    """Average a spectrum, whose wavelengths rise, under each band's Gaussian response."""
    known, values = _merge_repeats(known, values)
    valid = np.isfinite(values)
    if valid.sum() < 2:
        return np.full(len(centres), np.nan)
    steps, usual_steps = np.diff(known), _local_steps(known)
    is_gap = steps > np.maximum(GAP_STEPS * np.maximum(usual_steps[:-1], usual_steps[1:]), GAP_NM)
    # Entry k says whether there is data all the way from wavelength k - 1 to wavelength k.
    is_measured = np.r_[False, valid[:-1] & valid[1:] & ~is_gap, False]

    # The spectrum is already blurred by about its own step, so only the rest of the width is added.
    own_widths = np.interp(centres, known, usual_steps)
    sigmas = np.sqrt((widths**2 - own_widths**2).clip(0)) / FWHM_PER_SIGMA
    nodes = np.linspace(-3, 3, 241)
    at = centres[:, None] + sigmas[:, None] * nodes
    weights = np.exp(-(nodes**2) / 2) * is_measured[np.searchsorted(known, at)]
    weights[:, len(nodes) // 2] = 1  # a band just outside the data takes the nearest value
    averages = np.average(np.interp(at, known[valid], values[valid]), axis=1, weights=weights)

    nearest = np.abs(centres[:, None] - known[valid]).min(1)
    covered = is_measured[np.searchsorted(known, centres)] | (nearest <= REACH * widths)
    return np.where(covered, averages, np.nan)


def _merge_repeats(known: Array, values: Array) -> tuple[Array, Array]:
    """Average the values that share a wavelength, as they may where two detectors meet."""
    distinct, groups = np.unique(known, return_inverse=True)
    valid = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        sums = np.bincount(groups, np.where(valid, values, 0))
        return distinct, sums / np.bincount(groups, valid)


def _local_steps(wavelengths: Array) -> Array:
    """Return the spacing at each wavelength: the median of the six steps around it."""
    if len(wavelengths) < 2:
        return np.zeros(len(wavelengths))
    steps = np.pad(np.diff(np.sort(wavelengths).astype(float)), 3, constant_values=np.nan)
    return np.asarray(np.nanmedian(sliding_window_view(steps, 6), axis=1)[_ranks(wavelengths)])


def _ranks(wavelengths: Array) -> Array:
    return np.argsort(np.argsort(wavelengths, kind="stable"))
