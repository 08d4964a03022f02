"""Finding the table of numbers in a text file, with its header and the lines above it."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.cells import decimal_mark, is_missing, to_number

MAX_ROWS, MAX_COLUMNS = 100_000, 10_000
MAX_CELLS = 4_000_000
HEADER_SEARCH_ROWS = 200
SAMPLED_ROWS = 50  # the delimiter and the decimal mark are judged from this many rows
LEAST_ACROSS = 8  # a header with this many rising or falling numbers holds wavelengths
NO_DELIMITER = "\x1f"  # a character that text does not hold, for a file of one column
FAILED_CELL = re.compile(r"#N/A|#[A-Z/0]+[!?]|[-+]?inf(?:inity)?$", re.I)
COMMENT = re.compile(rf"(?!{FAILED_CELL.pattern})#|```|//", re.I)
FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
NUMBER = re.compile(r"['=\"]*[-+\u2212\u2013]?[.,]?\d[\d.,'\u2019\s]*(?:e[-+]?\d+)?\"? ?%?", re.I)
BAND_NAME = re.compile(r"(?:band|b|channel|ch)[ _]?(\d+)", re.I)
# A wavelength as a column's name. R puts an X before a name that starts with a digit.
WAVELENGTH_NAME = re.compile(r"(?:x|wl_?)?(\d+(?:[.,]\d+)?) ?(?:nm|[u\u00b5\u03bc]m)?", re.I)
UNIT = re.compile(
    r"[(\[]?(?:|-|%|percent|nm|[u\u00b5\u03bc]m|micro\w+|nano\w+|reflectance.*|radiance.*|counts|dn"
    r"|[mu\u00b5\u03bc]?w ?/.*|0-1)[)\]]?",
    re.I,
)

Rows = list[tuple[int, list[str]]]  # each row's number, as a spreadsheet shows it, and its cells


@dataclass(frozen=True, eq=False)
class NumberTable:
    above: list[str]  # the lines above the numbers, including the header
    headings: list[str]  # one for each column; all are empty if there is no header
    numbers: Array  # (rows, columns), with NaN for an empty cell


def parse_table(text: str) -> NumberTable:
    """Parse a table with one row for each wavelength. One that runs across is turned to fit."""
    lines = text.replace("\ufeff", "").translate(FULL_WIDTH_TO_ASCII).splitlines()
    if len(lines) > MAX_ROWS:
        raise InputError(f"it has over {MAX_ROWS:,} rows, which is too many for spectra.")
    delimiter = _find_delimiter(lines)
    widths = (len(x.split(None if delimiter == " " else delimiter, MAX_COLUMNS)) for x in lines)
    if (width := max(widths, default=0)) > MAX_COLUMNS or width * len(lines) > MAX_CELLS:
        raise InputError(
            f"it has over {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. Keep only the spectra "
            "that you need."
        )
    rows = [(n, row) for n, line in enumerate(lines, 1) if (row := _cells(line, delimiter))]
    margin = min((next(k for k, x in enumerate(row) if x) for _, row in rows), default=0)
    rows = [(n, row[margin:]) for n, row in rows]
    if across := _table_across(rows, delimiter):
        return across

    is_data = [_starts_with_number(row) for _, row in rows[:HEADER_SEARCH_ROWS]]
    first = next((k for k, pair in enumerate(pairwise(is_data)) if all(pair)), None)
    if first is None:
        raise InputError(
            "found no table of numbers. It needs a column for each spectrum under a header that "
            f"names it, and a row for each wavelength or band. It starts {text.strip()[:60]!r}."
        )
    while first and _is_mistyped_data(rows[first - 1][1], len(rows[first][1])):
        first -= 1
    above = [row for _, row in rows[:first]]
    data = [(n, row) for n, row in rows[first:] if not COMMENT.match(row[0]) and row not in above]
    while data and not any(map(_is_number, data[-1][1])) and not _starts_with_number(data[-1][1]):
        data.pop()  # a note under the table
    if len(data) < 2:
        raise InputError("it has fewer than two rows of numbers.")
    numbers = _numbers(data, delimiter)
    if delimiter == " ":
        _check_equal_lengths(data)
        above = [_spaced_names(lines[n - 1], numbers.shape[1]) for n, _ in rows[:first]]
    headings = _find_headings(above, np.flatnonzero(np.isfinite(numbers).any(0)), numbers.shape[1])
    for k in {k for _, row in data[:SAMPLED_ROWS] for k, x in enumerate(row) if x.endswith("%")}:
        headings[k] += " (%)"
    return NumberTable(lines[: rows[first][0] - 1], headings, numbers)


def _find_delimiter(lines: list[str]) -> str:
    """Judge the delimiter by the last rows, since the top of a file may be free text."""
    rows = [x.strip() for x in lines if re.search(r"\d", x) and not COMMENT.match(x)]
    rows = [re.sub(r'"[^"]*"', "0", row[:2000]) for row in rows[-SAMPLED_ROWS:]]

    def most_have(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, row)) for row in rows) > len(rows)

    for delimiter, pattern in ((";", ";"), ("\t", "(?<!,)\t"), ("|", r"\|")):
        if most_have(pattern):
            return delimiter
    if most_have(r"^[-+\d.,eE]*\d +[-+\d.nN]") and not most_have(r"^\d{1,3} \d{3}(\.\d+)?,"):
        return " "
    if most_have(",") and not _is_one_column_with_decimal_commas(lines):
        return ","
    return NO_DELIMITER


def _is_one_column_with_decimal_commas(lines: list[str]) -> bool:
    """Tell `0,25` in a file of one column from `400,25` in a file of two."""
    filled = [line.strip() for line in lines if line.strip() and not COMMENT.match(line)]
    first = next((k for k, line in enumerate(filled) if NUMBER.fullmatch(line)), len(filled))
    rows = [line for line in filled[first:] if NUMBER.fullmatch(line)]
    if not rows or not all(re.fullmatch(r"-?\d{1,9}(,\d+)?(e[-+]?\d+)?", x, re.I) for x in rows):
        return False
    if any(row.startswith(("0,", "-0,")) for row in rows[1:] if not row.endswith(",0")):
        return not first or "," not in filled[first - 1]
    has_two_names = first > 0 and "," in filled[first - 1]
    return not has_two_names and not is_ordered(np.array([x.split(",")[0] for x in rows], float))


def is_ordered(values: Array) -> bool:
    """Return whether nearly all steps rise, or nearly all fall. Detectors' ranges may overlap."""
    return bool(abs(np.sign(np.diff(values)).sum()) >= 0.9 * (len(values) - 1))


def _cells(line: str, delimiter: str) -> list[str]:
    """Split a line, without the empty cells at its end."""
    line = line.strip() if delimiter in (" ", NO_DELIMITER) else line
    cells = [
        x.strip() for x in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _starts_with_number(row: list[str]) -> bool:
    first = next(cell for cell in row if cell)
    is_band = len(row) > 1 and BAND_NAME.fullmatch(first) and _is_number(row[1])
    return bool(is_band) or _is_number(first) or is_missing(first) or bool(FAILED_CELL.match(first))


def _is_mistyped_data(row: list[str], width: int) -> bool:
    """Return whether a row such as `4oo,0.25` is data, which must not be taken for the header."""
    is_numeric = len(row) == width > 1 and all(map(_is_number, row[1:]))
    return is_numeric and bool(re.search(r"\d", row[0])) and not COMMENT.match(row[0])


def _numbers(rows: Rows, delimiter: str) -> Array:
    width = max(len(row) for _, row in rows)
    notes = [k for k in range(1, width) if not any(_has_number(row, k) for _, row in rows)]
    rows = [(n, row.copy()) for n, row in rows]
    for (_, row), k in product(rows, notes):
        if k < len(row) and not row[k][:1].isdigit():
            row[k] = ""
    sampled = rows[:: max(1, len(rows) // SAMPLED_ROWS)]
    mark = decimal_mark((x for _, row in sampled for x in row[:SAMPLED_ROWS]), delimiter)
    numbers = np.full((len(rows), width), np.nan)
    for k, (number, row) in enumerate(rows):
        numbers[k, : len(row)] = [_number(cell, mark, number) for cell in row]
    return numbers


def _has_number(row: list[str], column: int) -> bool:
    return column < len(row) and _is_number(row[column])


def _number(cell: str, mark: str, row: int) -> float:
    if mark == "." or "." not in cell:
        with suppress(ValueError):  # nearly every cell is plain, and this is much faster
            return float(cell.replace(",", ".") if mark == "," else cell)
    if is_missing(cell):
        return np.nan
    if band := BAND_NAME.fullmatch(cell):
        return float(band[1])
    try:
        return to_number(cell.removesuffix("%").strip(), mark)
    except ValueError as fault:
        raise InputError(f"row {row}: {cell[:40]!r} {fault}.") from None


def _check_equal_lengths(rows: Rows) -> None:
    """Between spaces an empty cell leaves no trace, and the cells after it would shift left."""
    if odd := [n for n, row in rows if len(row) != len(rows[0][1])]:
        raise InputError(f"row {odd[0]} does not have as many numbers as row {rows[0][0]}.")


def _spaced_names(line: str, columns: int) -> list[str]:
    """Split a header at spaces, in whichever way gives a name for each column."""
    line = line.strip("# ")
    splits = (re.split(gap, line) for gap in (r"\s{2,}|\t", r"\s+(?![\s(\[%])"))
    fitting = [names for names in (_cells(line, " "), *splits) if len(names) == columns]
    return fitting[0] if fitting else [line]


def _find_headings(above: list[list[str]], filled: Array, width: int) -> list[str]:
    """Return the nearest row that is wide enough to name the columns, with any units under it."""
    needed = filled.max(initial=0) + 1
    units = above[-1] if len(above) > 1 and all(map(UNIT.fullmatch, above[-1])) else []
    fitting = [row for row in above[: -1 if units else None] if len(row) >= needed]
    if not fitting:
        return (units + [""] * width)[:width]
    # NumPy writes the header as a comment.
    header = ([row for row in fitting if not COMMENT.match(row[0])] or fitting)[-1]
    names = [header[0].lstrip("# "), *header[1:], *[""] * width]
    return [
        f"{name} ({unit.strip('()[]')})" if unit else name
        for name, unit in zip(names[:width], units + [""] * width, strict=False)
    ]


def _table_across(rows: Rows, delimiter: str) -> NumberTable | None:
    """Parse a table whose header holds the wavelengths, and whose rows each start with a name."""
    for k, (_, header) in enumerate(rows[:HEADER_SEARCH_ROWS]):
        if header[0] and _starts_with_number(header):
            return None
        found = [WAVELENGTH_NAME.fullmatch(cell) for cell in header]
        first = max((n + 1 for n, match in enumerate(found) if not match), default=0)
        wavelengths = np.array([x[1].replace(",", ".") for x in found[first:] if x], float)
        is_numbering = (wavelengths % 1 == 0).all() and wavelengths.min(initial=1e9) < 100
        if not first or len(wavelengths) < LEAST_ACROSS or is_numbering:
            continue
        entries = [(n, row) for n, row in rows[k + 1 :] if not COMMENT.match(row[0])]
        if not entries or not is_ordered(wavelengths):
            continue
        name_column = next(
            (n for n, x in enumerate(entries[0][1][:first]) if not _is_number(x)), -1
        )
        if name_column < 0:
            return None
        if odd := [n for n, row in entries if not first < len(row) <= len(header)]:
            raise InputError(f"row {odd[0]} does not have a value for each of the wavelengths.")
        values = _numbers([(n, row[first:]) for n, row in entries], delimiter)
        numbers = np.full((len(wavelengths), 1 + len(entries)), np.nan)
        numbers[:, 0], numbers[: values.shape[1], 1:] = wavelengths, values.T
        return NumberTable([], ["wavelength", *(row[name_column] for _, row in entries)], numbers)
    return None
