"""Reading spectra from text: CSV, ECOSTRESS, `.sig`, `.sed`, and the exports of ASD and ENVI."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from hyperswath_core.errors import InputError
from hyperswath_core.files import read_text
from hyperswath_core.labels.column_roles import find_roles
from hyperswath_core.spectra import units
from hyperswath_core.spectra.columns import WAVELENGTH, name_of_file, spectra_of_columns
from hyperswath_core.spectra.number_table import NumberTable, parse_table
from hyperswath_core.spectra.spectrum import Spectrum

MAX_TEXT_BYTES = 32 << 20
FIELD = re.compile(r"([^:=]+)[:=](.*)")
POSITION_ROLES = ({"line", "sample"}, {"lon", "lat"}, {"easting", "northing"})


def read_text_spectra(path: Path) -> list[Spectrum]:
    """Read a text file. Its format is told from its content, since such files get renamed."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"it is over {MAX_TEXT_BYTES >> 20} MB, too large for a table of spectra.")
    text = read_text(path)
    if "\0" in text:
        raise InputError("it is not text, an ENVI spectral library or an ASD file.")
    try:
        table = parse_table(text)
    except csv.Error:
        raise InputError("it has a cell that is too long to be a name or a number.") from None
    matches = filter(None, map(FIELD.match, table.above))
    fields = {" ".join(match[1].lower().split()): match[2].strip() for match in matches}

    if "spectra vista" in text[:200].lower() or {"instrument", "data", "optic"} <= set(fields):
        return [_svc(table, path)]
    if {"measurement", "data"} <= set(fields):
        return [_spectral_evolution(table, fields, path)]
    if {"x units", "y units"} <= set(fields):
        return [_ecostress(table, fields, path)]
    headings = table.headings
    if "column 1" in fields:  # ENVI's plot files end each name with ~~ and a colour
        listed = (fields.get(f"column {k + 1}", "") for k in range(len(headings)))
        headings = [name.partition("~~")[0] for name in listed]
    roles = set(find_roles(headings[:20], {}))
    if any(pair <= roles for pair in POSITION_ROLES):
        raise InputError("it holds positions, not spectra. Give it to train as --points.")
    return spectra_of_columns(headings, table.numbers, path)


def _ecostress(table: NumberTable, fields: dict[str, str], path: Path) -> Spectrum:
    if table.numbers.shape[1] != 2:
        raise InputError("an ECOSTRESS file must have two columns of numbers.")
    stated = fields.get("number of x values", "")
    if stated.isdecimal() and len(table.numbers) < 0.99 * float(stated):
        raise InputError(f"it is cut short, with {len(table.numbers)} of its {stated} rows.")
    unit = units.WAVELENGTH_UNIT.search(fields["x units"])
    headings = [f"wavelength ({unit[0] if unit else ''})", fields["y units"]]
    spectrum = spectra_of_columns(headings, table.numbers, path)[0]
    name = fields.get("name") or name_of_file(path)
    return replace(spectrum, name=name, label=name)


def _svc(table: NumberTable, path: Path) -> Spectrum:
    """Read a `.sig` file, whose columns are wavelength, reference, target and reflectance."""
    if table.numbers.shape[1] != 4:
        raise InputError("an SVC file must have four columns of numbers.")
    headings = ["wavelength", "reflectance (%)"]
    return _without_overlaps(spectra_of_columns(headings, table.numbers[:, [0, 3]], path)[0])


def _spectral_evolution(table: NumberTable, fields: dict[str, str], path: Path) -> Spectrum:
    """Read a `.sed` file. Which columns it has depends on how the instrument was set."""

    def column(pattern: str) -> int | None:
        found = (k for k, x in enumerate(table.headings) if re.search(pattern, x, re.I))
        return next(found, None)

    wavelength, ratio = column(WAVELENGTH.pattern), column(r"reflect|tgt\. ?/ ?ref")
    target, reference = column(r"\(target\)"), column(r"\(ref\.?\)")
    if re.search("absorb|transmi", fields["measurement"], re.I):
        raise InputError(f"it holds {fields['measurement'].lower()}, not reflectance or radiance.")
    numbers = units.mark_no_data(table.numbers)
    if ratio is not None:
        heading = "reflectance (%)" if "%" in table.headings[ratio] else "reflectance"
        values = numbers[:, ratio]
    elif target is None:
        raise InputError("it has neither a column of reflectance nor one for the target.")
    elif reference is not None and "reflect" in fields["measurement"].lower():
        with np.errstate(all="ignore"):
            heading, values = "reflectance (%)", 100 * numbers[:, target] / numbers[:, reference]
    else:
        heading, values = "radiance", numbers[:, target]
    if wavelength is None:
        raise InputError("it has no column of wavelengths.")
    pairs = np.column_stack([numbers[:, wavelength], values])
    return _without_overlaps(spectra_of_columns(["wavelength", heading], pairs, path)[0])


def _without_overlaps(spectrum: Spectrum) -> Spectrum:
    """Where two detectors' ranges overlap, change from one to the other in the middle.

    A detector is noisiest at the ends of its range, and the two seldom agree exactly.
    """
    if (wavelength_nm := spectrum.wavelength_nm) is None:
        return spectrum
    keep = np.ones(len(wavelength_nm), bool)
    for start in np.flatnonzero(np.diff(wavelength_nm) <= 0) + 1:
        middle = wavelength_nm[start - 1 : start + 1].mean()
        keep[:start] &= wavelength_nm[:start] <= middle
        keep[start:] &= wavelength_nm[start:] > middle
    if 2 * keep.sum() < len(keep):
        raise InputError("its wavelengths are out of order.")
    return replace(spectrum, wavelength_nm=wavelength_nm[keep], values=spectrum.values[keep])
