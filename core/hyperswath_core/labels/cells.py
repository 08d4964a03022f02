"""Text, numbers and angles as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

# A mark that cannot be separating thousands.
DECIMAL = r"{0}(?:\d{{1,2}}|\d{{4,}})(?![\d.,])|(?<![\d.,])(?:0?|\d{{4,}}){0}\d|{1}\d{{3}}{0}\d"
THOUSANDS = r"\d{0}\d{{3}}{0}\d{{3}}"
PART = r"(\d+(?:\.\d*)?|\.\d+)"
SEXAGESIMAL = re.compile(rf"(-?){PART}(?:[^\d.+-]+{PART})?(?:[^\d.+-]+{PART})?[^\w.)-]*")
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """The mark that the cells show to be decimal, or "" where they leave it open."""
    text = "|".join(cells)
    shown = [
        mark
        for mark, ours, other in ((".", r"\.", ","), (",", ",", r"\."))
        if re.search(DECIMAL.format(ours, other) + "|" + THOUSANDS.format(other), text)
    ]
    if len(shown) == 1:
        return shown[0]
    return "." if delimiter != ";" and "," not in text else ""


def to_number(cell: str, mark: str) -> float:
    text = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))|^\u00b1 ?| ?(m|px)$", "", _plain(cell))
    text = _with_point(text, mark)
    if not re.fullmatch(rf"[-+]?{PART}([eE][-+]?\d\d?)?", text):
        raise ValueError("is not a number")
    return float(text)


def to_degrees(cell: str, mark: str, hemispheres: str) -> tuple[float, float]:
    """Decimal or sexagesimal degrees, and the size of the last digit. `hemispheres` is NS or EW."""
    text = _plain(cell.replace("\u00ba", "\u00b0")).upper().lstrip("+")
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
    step = 10.0 ** -len(numbers[-1].partition(".")[2]) / 60 ** (len(numbers) - 1)
    return -value if parts[1] or (letter and letter[0] == hemispheres[1]) else value, step


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def _plain(cell: str) -> str:
    """Without a spreadsheet's ways of keeping a number as text."""
    text = unicodedata.normalize("NFKC", cell).strip("\u200b\ufeff ")
    return re.sub(r"^'|^=\"(.*)\"$", r"\1", re.sub("[\u2212\u2013]", "-", text))


def _with_point(text: str, mark: str) -> str:
    if not (mark := mark or decimal_mark([text], ";")):
        if re.search(r"\d[.,]\d", text):
            raise ValueError("may hold decimals or thousands; write it without separators")
        return text
    other = "," if mark == "." else r"\."
    return re.sub(rf"(?<=\d){other}(?=\d{{3}}(?!\d))", "", text).replace(mark, ".")
