"""Parsing the numbers and angles in table cells, as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

# In these two templates, {0} is a point or a comma. DECIMAL matches where that character cannot be
# a thousands separator ({1} is the other of the two), and THOUSANDS where it must be one.
DECIMAL = r"{0}(?:\d{{1,2}}|\d{{4,}})(?![\d.,])|(?<![\d.,])(?:0?|\d{{4,}}){0}\d|{1}\d{{3}}{0}\d"
THOUSANDS = r"\d{0}\d{{3}}{0}\d{{3}}"
UNSIGNED_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
SEXAGESIMAL = re.compile(
    rf"(-?){UNSIGNED_NUMBER}(?:[^\d.+-]+{UNSIGNED_NUMBER})?(?:[^\d.+-]+{UNSIGNED_NUMBER})?[^\w.)-]*"
)
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """Return the decimal mark that the cells use, "." or ",", or "" if it is ambiguous."""
    text = "|".join(cells)
    evident = [
        mark
        for mark, this_mark, other_mark in ((".", r"\.", ","), (",", ",", r"\."))
        if re.search(
            DECIMAL.format(this_mark, other_mark) + "|" + THOUSANDS.format(other_mark), text
        )
    ]
    if len(evident) == 1:
        return evident[0]
    return "." if delimiter != ";" and "," not in text else ""


def to_number(cell: str, mark: str) -> float:
    """Parse a cell whose decimal mark is `mark` ("" if unknown), or raise ValueError."""
    text = re.sub(
        r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))|^\u00b1 ?| ?(m|px)$", "", _strip_formatting(cell)
    )
    text = _with_decimal_point(text, mark)
    if not re.fullmatch(rf"[-+]?{UNSIGNED_NUMBER}([eE][-+]?\d\d?)?", text):
        raise ValueError("is not a number")
    return float(text)


def to_degrees(cell: str, mark: str, hemispheres: str) -> tuple[float, float]:
    """Parse decimal degrees, or degrees, minutes and seconds. `hemispheres` is "NS" or "EW".

    Return the angle and its resolution (what one unit of its last digit is worth), both in degrees.
    """
    text = _strip_formatting(cell.replace("\u00ba", "\u00b0")).upper().lstrip("+")
    if re.fullmatch(r"-?[\d.,]+E[-+]?\d+", text):
        return to_number(text, mark), 0.0
    letter = re.search(rf"^[{hemispheres}]|[{hemispheres}]$", text)
    text = text.strip(f"{hemispheres} ").replace(",", ".")
    if not (parts := SEXAGESIMAL.fullmatch(text)):
        raise ValueError("is not an angle in degrees")
    numbers = [part for part in parts.groups()[1:] if part]
    if any(float(part) > 60 for part in numbers[1:]):
        raise ValueError("has more than 60 minutes or seconds")
    value = sum(float(part) / 60**place for place, part in enumerate(numbers))
    resolution = 10.0 ** -len(numbers[-1].partition(".")[2]) / 60 ** (len(numbers) - 1)
    return -value if parts[1] or (letter and letter[0] == hemispheres[1]) else value, resolution


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def _strip_formatting(cell: str) -> str:
    """Normalise Unicode and strip the `'1` or `="1"` that keeps a spreadsheet number as text."""
    text = unicodedata.normalize("NFKC", cell).strip("\u200b\ufeff ")
    return re.sub(r"^'|^=\"(.*)\"$", r"\1", re.sub("[\u2212\u2013]", "-", text))


def _with_decimal_point(text: str, mark: str) -> str:
    """Remove thousands separators, and replace the decimal mark with a point."""
    if not (mark := mark or decimal_mark([text], ";")):
        if re.search(r"\d[.,]\d", text):
            raise ValueError("may hold decimals or thousands; write it without separators")
        return text
    other = "," if mark == "." else r"\."
    return re.sub(rf"(?<=\d){other}(?=\d{{3}}(?!\d))", "", text).replace(mark, ".")
