"""Turning a table's columns into spectra: which holds the wavelengths, and what the rest are."""

import logging
import re
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.spectra import units
from hyperswath_core.spectra.number_table import is_ordered
from hyperswath_core.spectra.spectrum import Spectrum

log = logging.getLogger(__name__)

WAVELENGTH = re.compile(
    r"wave[ _]?(?:len|num)|wellenl|longueur|^(?:wvl?|wl|wave|lambda|\u03bb)(?![a-z])"
    r"|^(?:band[ _]?)?cent(?:er|re)s?\W*(?:_?[nu\u00b5\u03bc]m\W*)?$"
    r"|^\W*(?:nm|[u\u00b5\u03bc]m|microns?|(?:nano|micro)met\w+)\W*$",
    re.I,
)
BAND_NUMBER = re.compile(
    r"|#|n|no\.?|id|index|row|unnamed: 0|(?:band|chan(?:nel)?)s?[ _.]*(?:#|no\.?|number|index|id)?",
    re.I,
)
# Columns that describe the bands or a spectrum's spread, and are no spectra themselves.
NOT_A_SPECTRUM = re.compile(
    r"(?:fwhm|bbl|(?:band[ _]?)?width|(?:.*[ _.-])?"
    r"(?:std|sd|std?[ _.]?dev|standard deviation|sigma|err|error|uncertainty))"
    r"(?:[ _]*[(\[].*|_[nu]m)?",
    re.I,
)
# Headings that name no material. The file's name is used in their place.
NAMELESS = ("", "value", "values", "y", "intensity", "mean", "data", "spectral", "factor")
INSTRUMENT_SUFFIX = re.compile(r"(?:\.(?:asd|sig|sed|sco|ref|rad|txt|csv|spectrum))+$", re.I)
MOST_REPEATED = 0.2  # the share of rows that may repeat a wavelength, where detectors overlap


def name_of_file(path: Path) -> str:
    return INSTRUMENT_SUFFIX.sub("", path.stem)


def spectra_of_columns(headings: list[str], numbers: Array, path: Path) -> list[Spectrum]:
    """Return a spectrum for each column of values in a table of (rows, columns)."""
    numbers = units.mark_no_data(numbers)
    is_filled = [np.isfinite(column).any() for column in numbers.T]
    if empty := [x for x, filled in zip(headings, is_filled, strict=True) if x and not filled]:
        log.warning("Left out %r in %s, which has no numbers.", empty[0], path)
    kept = [k for k in range(len(headings)) if is_filled[k]]
    kept = [k for k in kept if not _is_band_numbers(headings[k], numbers[:, k])]
    kept = [k for k in kept if not NOT_A_SPECTRUM.fullmatch(headings[k])]
    marked = _wavelength_columns(headings, numbers, kept, path)
    kept = _usable_columns([k for k in kept if k not in marked], headings)

    # An unnamed column beside others may be half of a number that was split at its decimal comma.
    if len(kept) > 1 and not all(headings[k] for k in kept):
        raise InputError(
            "its header does not name every column. Put each material's name above its column. If "
            "the numbers have decimal commas, separate the columns with semicolons."
        )
    unscaled = [k for k in kept if not units.stated_scale(headings[k])]
    alike = numbers[:, [k for k in unscaled if units.REFLECTANCE.search(headings[k])]]
    scales = {
        heading: units.find_scale(heading, alike[:, :: 1 + alike.shape[1] // 50], bool(marked))
        for heading in {headings[k] for k in kept}
    }
    spectra = []
    for k in kept:
        values, wavelength_nm = numbers[:, k], None
        if marked:  # each spectrum may have its own column of wavelengths, on its left
            own = max((n for n in marked if n < k), default=marked[0])
            wavelength_nm, values = _with_wavelengths(headings[own], numbers[:, own], values)
        quantity, scale = scales[headings[k]]
        name = INSTRUMENT_SUFFIX.sub("", units.without_units(headings[k]))
        name = name_of_file(path) if name.lower() in NAMELESS else name
        spectra.append(Spectrum(name, name, values / scale, wavelength_nm, quantity, str(path)))
    return spectra


def _is_band_numbers(heading: str, column: Array) -> bool:
    counts_up = column[0] in (0, 1) and (np.diff(column) == 1).all()
    if not heading:
        return bool(counts_up)
    is_small_and_whole = (column % 1 == 0).all() and column.min() < 100
    is_named = BAND_NUMBER.fullmatch(heading) and is_small_and_whole
    return bool(is_named or (counts_up and WAVELENGTH.search(heading)))


def _wavelength_columns(
    headings: list[str], numbers: Array, columns: list[int], path: Path
) -> list[int]:
    """Return the columns that are named as wavelengths, or else the first if it looks like them."""
    if named := [k for k in columns if WAVELENGTH.search(headings[k])]:
        return named
    if len(columns) < 2:
        return []
    heading, column = headings[columns[0]], numbers[:, columns[0]]
    wavelength_nm = units.to_nanometres(column, heading)
    if wavelength_nm is None or not is_ordered(column):
        return []
    if heading.lower() == "x" or BAND_NUMBER.fullmatch(heading):
        return columns[:1]
    # Under another name it could be a material that brightens steadily. So the numbers must also
    # start and end where a spectrometer's do.
    if 250 <= wavelength_nm.min() <= 1000 and 700 <= wavelength_nm.max() <= 2600:
        log.warning("Taking the column %r of %s as the wavelengths.", heading, path)
        return columns[:1]
    return []


def _usable_columns(columns: list[int], headings: list[str]) -> list[int]:
    """Leave out transmittance and the like, and the counts behind a column of reflectance."""
    usable = [k for k in columns if not units.UNUSABLE.search(headings[k])]
    if columns and not usable:
        raise InputError(
            f"it holds {headings[columns[0]]!r}, and a camera sees reflectance or radiance."
        )
    if not usable:
        raise InputError("it has no column of values beside the wavelengths or band numbers.")
    reflectance = {k for k in usable if units.REFLECTANCE.search(headings[k])}
    named = {units.without_units(headings[k]).lower() for k in reflectance}
    return [
        k
        for k in usable
        if k in reflectance
        or not units.OTHER.search(headings[k])
        or not {"", units.without_units(headings[k]).lower()} & named
    ]


def _with_wavelengths(heading: str, column: Array, values: Array) -> tuple[Array, Array]:
    """Return the wavelengths in nanometres and their values, reversed if the wavelengths fall."""
    has_wavelength = np.isfinite(column)
    if (stray := np.isfinite(values) & ~has_wavelength).any():
        raise InputError(f"the value {values[stray][0]:g} has no wavelength.")
    column, values = column[has_wavelength], values[has_wavelength]
    if (wavelength_nm := units.to_nanometres(column, heading)) is None:
        raise InputError(
            f"its wavelengths, {column.min():g} to {column.max():g}, are neither nanometres nor "
            "micrometres."
        )
    if len(np.unique(column)) < (1 - MOST_REPEATED) * len(column):
        raise InputError(
            "its wavelengths repeat. Give each spectrum its own column, and write the wavelengths "
            "with all their digits."
        )
    step = -1 if wavelength_nm[0] > wavelength_nm[-1] else 1
    return wavelength_nm[::step], values[::step]
