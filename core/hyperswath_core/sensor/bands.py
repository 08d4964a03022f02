"""A sensor's bands: their centres, their widths, and which of them are good."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError


@dataclass(frozen=True, eq=False)
class Bands:
    """A sensor's bands. Each array has one entry per band, whether or not a model uses it."""

    wavelength_nm: Array | None = None
    fwhm_nm: Array | None = None
    good: Array | None = None  # false for a bad band, as in an ENVI header's bad band list, `bbl`

    def __post_init__(self) -> None:
        lists = [x for x in (self.wavelength_nm, self.fwhm_nm, self.good) if x is not None]
        if any(x.shape != (lists[0].size,) or not np.isfinite(x).all() for x in lists):
            raise InputError("Wavelengths and band widths must be finite numbers, one per band.")


def describe_wavelengths(bands: Bands) -> str:
    centres = bands.wavelength_nm
    return "not given" if centres is None else f"{centres.min():.1f} to {centres.max():.1f} nm"


def describe_band_numbers(indices: Array) -> str:
    """Return the count and ranges of some band indices, as in `4 (0-2, 7, counted from 0)`."""
    if not len(indices):
        return "none"
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
    return f"{len(indices)} ({listed}, counted from 0)"
