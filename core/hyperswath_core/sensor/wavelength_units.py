"""Converting any file's band centres and widths to nanometres."""

import re

import numpy as np

from hyperswath_core.arrays import Array

# Nanometres per unit, keyed by the start of the unit's name.
NANOMETRES = {"n": 1.0, "u": 1e3, "\u00b5": 1e3, "\u03bc": 1e3, "mic": 1e3, "mm": 1e6, "mil": 1e6}
NANOMETRES |= {"ang": 0.1, "cm": 1e7, "cent": 1e7, "met": 1e9}
LONGEST_NM = 1e7


def in_nanometres(
    centres: Array | None, widths: Array | None, units: str = ""
) -> tuple[Array | None, Array | None]:
    """Return the band centres and widths in nanometres, or None for those that are unusable.

    Band numbers, and placeholders such as all zeros or 1e308, do not count as wavelengths.
    """
    if centres is None:
        return None, None
    with np.errstate(all="ignore"):
        centres, widths = _converted(centres, widths, units.lower())
    if centres is None or not (np.abs(centres) < LONGEST_NM).all():
        return None, None
    return centres, widths if widths is not None and (widths < LONGEST_NM).all() else None


def _converted(
    centres: Array, widths: Array | None, units: str
) -> tuple[Array | None, Array | None]:
    if units == "index" or centres.max() <= 0:
        return None, None
    if len(centres) > 1 and centres[0] in (0, 1) and (np.diff(centres) == 1).all():
        return None, None
    widths = widths if widths is not None and (widths > 0).all() else None
    if re.match(r"wavenumber|cm\^?-1|1/cm", units):
        widths = None if widths is None else 1e7 * widths / centres**2
        return (1e7 / centres, widths) if centres.max() < 1e7 else (None, None)
    stated = [v for k, v in NANOMETRES.items() if units.startswith(k)] + [1e9] * (units == "m")
    # Cameras see light from 0.1 to 100 micrometres. So the size of the numbers decides the unit
    # when none is stated, or when the stated one is impossible.
    factor = next((f for f in (*stated, 1, 1e3, 1e9) if 100 <= f * centres.max() < 1e5), None)
    if factor is None:
        return None, None
    if widths is not None:
        # Some headers give the centres in micrometres and the widths in nanometres.
        widths = widths * (factor if widths.max() < centres.min() else 1)
    return centres * factor, widths
