"""Reading band centres from a text file: a plain list, or a table with one row for each band."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.files import read_text
from hyperswath_core.sensor.wavelength_units import in_nanometres

LARGEST_LIST = 1 << 20
NUMBER = re.compile(r"(?<![\w.])\d+\.?\d*(?:[eE][-+]?\d+)?")
THOUSANDS = re.compile(r'(?<="\d),(?=\d{3}\.\d+")|(?<=\d)[\u00a0\u202f](?=\d{3})')
LEAST_NM = 100  # a column that stays under this holds band numbers, widths or micrometres
WIDEST = 100  # the longest wavelength of a sensor over its shortest


def read_wavelengths(path: Path, bands: int) -> Array:
    """In nanometres."""
    if path.stat().st_size > LARGEST_LIST:
        raise InputError(f"{path} is over {LARGEST_LIST >> 20} MB, so it is no wavelength list.")
    text = THOUSANDS.sub("", read_text(path))
    numbers = np.array(NUMBER.findall(text), float)
    table, decimals = _table(text, bands), _table(_with_points(text), bands)
    # `1,400` holds a band's number and its centre where the first column counts up.
    is_numbered = len(table) and _counts_bands(table[:, 0]) and np.diff(table[:, 0]).all()
    if len(decimals) and (not is_numbered or _counts_bands(decimals[:, 0])):
        table = decimals
    columns = list(table.T) if len(table) else [numbers] * (len(numbers) == bands)
    if len(columns) > 1:
        columns = [x for x in columns if _is_ordered(x) and not _counts_bands(x)]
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
    """The numbers of the lines that are alike but for them, if there are that many such lines."""
    alike = defaultdict(list)
    for line in text.splitlines():
        if numbers := NUMBER.findall(line):
            alike[re.sub(r"[\s\"]", "", NUMBER.sub("0", line))].append(numbers)
    fitting = [lines for lines in alike.values() if len(lines) == rows]
    return np.array(fitting[0], float) if len(fitting) == 1 else np.empty((0, 0))


def _with_points(text: str) -> str:
    """The lines whose commas can be decimal, with points in their place."""
    lines = (line for line in text.splitlines() if not re.search(r"\d\.\d|\d,\d+,\d", line))
    return re.sub(r"(?<=\d),(?=\d)", ".", "\n".join(lines))


def _in_nanometres(column: Array) -> Array | None:
    """None if it holds other numbers too, such as a band's or the 0 of `#DIV/0!`."""
    return in_nanometres(column, None)[0] if column.min() > column.max() / WIDEST else None


def _counts_bands(column: Array) -> bool:
    return bool((column % 1 == 0).all() and column.min() < LEAST_NM)


def _is_ordered(column: Array) -> bool:
    """Mostly, since the ranges of a sensor's spectrometers overlap."""
    return bool(abs(np.sign(np.diff(column)).sum()) > 0.5 * (len(column) - 1))
