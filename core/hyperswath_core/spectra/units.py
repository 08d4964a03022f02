"""Reading what a file says of its values: their quantity, their scale, and which are missing."""

import re

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.wavelength_units import in_nanometres
from hyperswath_core.spectra.spectrum import Quantity


def _whole_words(pattern: str) -> str:
    """Return a pattern for whole words. Unlike `\\b`, it lets an underscore end a word."""
    return rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])"


REFLECTANCE = re.compile(_whole_words(r"r[e\u00e9]flect[ae]nces?|reflectivity|refl|reflect"), re.I)
OTHER = re.compile(_whole_words(r"(?:ir)?radiance|counts|dn|[mu\u00b5\u03bc]?w ?/ ?c?m"), re.I)
UNUSABLE = re.compile(_whole_words("transmittance|transmission|absorbance|emissivity"), re.I)
# In a name such as `100% cotton`, the sign is no unit.
PERCENT = re.compile(r"(?<!\d)(?<!\d )%|" + _whole_words("percent(?:age)?|pct"), re.I)
FACTOR = re.compile(r"(?:\*|\u00d7|(?<![a-z])x) ?(10{2,4})(?!\d)", re.I)
WAVELENGTH_UNIT = re.compile(
    _whole_words(r"nm|nanomet\w+|[u\u00b5\u03bc]m|micro[mn]\w*|wavenumbers?|cm\^?-1|angstroms?"),
    re.I,
)
NO_DATA_VALUES = (-999, -9999, -32767, -32768)
LARGEST_VALUE = 1e30  # the USGS library marks missing data with -1.23e34
# Reflectance can pass 1 a little, as on a glossy surface.
HIGHEST_REFLECTANCE = 2.0


def mark_no_data(values: Array) -> Array:
    """Return the values as floats, with NaN in place of the usual marks for missing data."""
    with np.errstate(invalid="ignore"):
        values = np.asarray(values, float)
    is_data = (np.abs(values) < LARGEST_VALUE) & ~np.isin(values, NO_DATA_VALUES)
    return np.where(is_data, values, np.nan)


def stated_scale(heading: str) -> float | None:
    """Return what a heading such as `reflectance (%)` says that full reflectance is stored as."""
    if OTHER.search(heading) and not REFLECTANCE.search(heading):
        return None
    if PERCENT.search(heading):
        return 100.0
    factor = FACTOR.search(heading)
    return float(factor[1]) if factor and REFLECTANCE.search(heading) else None


def find_scale(heading: str, values: Array, has_wavelengths: bool) -> tuple[Quantity, float]:
    """Return the quantity that a heading states, and the number to divide its values by.

    `values` holds all of the file's entries of that kind, so a dark one is scaled like the rest.
    """
    if scale := stated_scale(heading):
        return "reflectance", scale
    if not REFLECTANCE.search(heading):
        return "other" if OTHER.search(heading) else "unknown", 1.0
    finite = values[np.isfinite(values)]
    # Not the maximum, because field spectra have spikes where water vapour absorbs.
    high = np.percentile(finite, 80) if finite.size else 0
    if high <= HIGHEST_REFLECTANCE:
        return "reflectance", 1.0
    if has_wavelengths and high <= 100:
        return "reflectance", 100.0
    return "unknown", 1.0


def to_nanometres(wavelengths: Array, heading: str) -> Array | None:
    """Convert a column by the unit in its heading. Return None if it holds no wavelengths."""
    unit = WAVELENGTH_UNIT.search(heading)
    if not (wavelengths > 0).all():
        return None
    return in_nanometres(wavelengths, None, unit[0] if unit else "")[0]


def without_units(heading: str) -> str:
    """Return the name in a heading: `jacket` for `jacket reflectance (%)`."""

    def drop_if_units(brackets: re.Match[str]) -> str:
        is_units = any(x.search(brackets[0]) for x in (REFLECTANCE, OTHER, PERCENT, FACTOR))
        return "" if is_units or brackets[0][1:-1] in ("-", "0-1", "1.0") else brackets[0]

    name = re.sub(r"\([^()]*\)|\[[^][]*\]", drop_if_units, heading)
    for pattern in (*[FACTOR] * bool(stated_scale(name)), REFLECTANCE, OTHER, PERCENT):
        name = pattern.sub("", name)
    if name == heading:
        return name
    return re.sub(r"([ _])[ _]+", r"\1", name).strip(" _-.,:/")
