"""Reading band centres from a text file: a plain list, or a table with one row for each band."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.files import read_text
from hyperswath_core.sensor.wavelength_units import in_nanometres

MAX_FILE_BYTES = 1 << 20
NUMBER = re.compile(r"(?<![\w.])\d+\.?\d*(?:[eE][-+]?\d+)?")
THOUSANDS = re.compile(r'(?<="\d),(?=\d{3}\.\d+")|(?<=\d)[\u00a0\u202f](?=\d{3})')
LEAST_NM = 100  # a column that stays under this holds band numbers, widths or micrometres
MAX_WAVELENGTH_RATIO = 100  # the most that a sensor's longest wavelength over its shortest can be


def read_wavelengths(path: Path, bands: int) -> Array:
    """Return one centre in nanometres for each of the `bands` bands, or raise InputError."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, so it is no wavelength list.")
    text = THOUSANDS.sub("", read_text(path))
    numbers = np.array(NUMBER.findall(text), float)
    table, decimal_comma_table = _table(text, bands), _table(_with_decimal_points(text), bands)
    # `1,400` could be the decimal 1.4. It is read as band 1 at 400 nm if the first column looks
    # like band numbers.
    is_numbered = (
        len(table) and _looks_like_band_numbers(table[:, 0]) and np.diff(table[:, 0]).all()
    )
    if len(decimal_comma_table) and (
        not is_numbered or _looks_like_band_numbers(decimal_comma_table[:, 0])
    ):
        table = decimal_comma_table
    columns = list(table.T) if len(table) else [numbers] * (len(numbers) == bands)
    if len(columns) > 1:
        columns = [x for x in columns if _is_mostly_ordered(x) and not _looks_like_band_numbers(x)]
        columns = [x for x in columns if x.max() >= LEAST_NM] or columns
    found = [nm for nm in map(_in_nanometres, columns) if nm is not None]
    if len(found) > 1:
        raise InputError(f"Several columns of {path} could be the wavelengths; keep only one.")
    if not found:
        raise InputError(
            f"{path} must list one wavelength for each of the scene's {bands} bands; its "
            f"{len(numbers)} numbers are not that."
        )
    return found[0]


def _table(text: str, rows: int) -> Array:
    """Return the numbers of a table with `rows` rows, or an empty array if none or several fit.

    A table is a set of lines that are the same apart from their numbers.
    """
    alike = defaultdict(list)
    for line in text.splitlines():
        if numbers := NUMBER.findall(line):
            alike[re.sub(r"[\s\"]", "", NUMBER.sub("0", line))].append(numbers)
    fitting = [lines for lines in alike.values() if len(lines) == rows]
    return np.array(fitting[0], float) if len(fitting) == 1 else np.empty((0, 0))


def _with_decimal_points(text: str) -> str:
    """Keep the lines whose commas could be decimal marks, and turn those commas into points."""
    lines = (line for line in text.splitlines() if not re.search(r"\d\.\d|\d,\d+,\d", line))
    return re.sub(r"(?<=\d),(?=\d)", ".", "\n".join(lines))


def _in_nanometres(column: Array) -> Array | None:
    """Convert a column, or return None if it has strays such as a band number or `#DIV/0!`'s 0."""
    return (
        in_nanometres(column, None)[0]
        if column.min() > column.max() / MAX_WAVELENGTH_RATIO
        else None
    )


def _looks_like_band_numbers(column: Array) -> bool:
    return bool((column % 1 == 0).all() and column.min() < LEAST_NM)


def _is_mostly_ordered(column: Array) -> bool:
    """Return whether the values mostly rise or mostly fall.

    Strict order is not required, since the ranges of a sensor's spectrometers overlap.
    """
    return bool(abs(np.sign(np.diff(column)).sum()) > 0.5 * (len(column) - 1))
