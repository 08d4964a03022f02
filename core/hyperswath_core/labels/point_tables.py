"""Reading points from CSV, as spreadsheets save it."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from hyperswath_core.errors import InputError
from hyperswath_core.files import read_text
from hyperswath_core.geo.earth import degrees_to_metres
from hyperswath_core.labels.cells import decimal_mark, is_missing, to_degrees, to_number
from hyperswath_core.labels.column_roles import find_roles, only_column
from hyperswath_core.labels.marks import CoordinateKind, Mark, MarkSet

log = logging.getLogger(__name__)

DELIMITERS = ",;\t| "
HEADER_SEARCH_ROWS = 100  # the header may come after a title, within this many rows
UNIT = re.compile(
    r"\W*(?:$|\u00b0|(?:px|pix\w*|[ckm]?m|met(?:re|er)s?|ft|feet|deg\w*|decimal|dd|dms|index)\b)",
    re.I,
)
COMMENT_STARTS = ("# ", "```")
# The pairs of column roles that can hold a position. If a file has several, they are tried in this
# order, the most precise first: degrees are often rounded.
POSITION_PAIRS: dict[tuple[str, str], CoordinateKind] = {
    ("sample", "line"): "pixel",
    ("easting", "northing"): "map",
    ("lon", "lat"): "degrees",
    ("x", "y"): "map",
}


@dataclass(frozen=True)
class PointTable:
    """A parsed CSV file. `roles` maps each role, such as "lat", to its candidate columns."""

    names: list[str]
    roles: dict[str, list[int]]
    rows: dict[int, list[str]]  # keyed by the row number that a spreadsheet would show
    delimiter: str

    def column(self, role: str) -> tuple[str, list[str]]:
        """Return the name and cells of the role's column. All are empty if there is none."""
        if (k := only_column(role, self.roles, self.names)) is None:
            return "", [""] * len(self.rows)
        return self.names[k], [row[k] if k < len(row) else "" for row in self.rows.values()]


def read_table(path: Path, chosen: Mapping[str, str]) -> Iterator[MarkSet]:
    """Yield a mark set for each way to read the table's positions, the likeliest first.

    `chosen` maps roles to the columns that the user named. Columns named just x and y are tried as
    map coordinates, then as degrees, then as pixels.
    """
    table = _parse_table(read_text(path), chosen)
    for pair in _position_pairs(table.roles, chosen):
        mark_set = _mark_set(table, pair)
        yield mark_set
        if pair == ("x", "y") and mark_set.marks:
            xy = np.concatenate([mark.rings[0] for mark in mark_set.marks])
            yield replace(mark_set, system="degrees")
            # Do not mistake degrees that lie outside the scene for pixels: values that span less
            # than 1 and have over two decimals are not tried as pixels.
            if np.ptp(xy, axis=0).max() >= 1 or (xy.round(2) == xy).all():
                yield replace(mark_set, system="pixel")


def _position_pairs(
    roles: Mapping[str, list[int]], chosen: Mapping[str, str]
) -> list[tuple[str, str]]:
    asked = [pair for pair in POSITION_PAIRS if set(pair) & set(chosen)]
    found = [pair for pair in asked or POSITION_PAIRS if set(pair) <= set(roles)]
    if len(found) > 1 and any(roles.get("x") == roles[x] for x, _ in found[:-1]):
        found.pop()  # a column such as `pixel_x` must not also be tried as a map's x
    return found


def _parse_table(text: str, chosen: Mapping[str, str]) -> PointTable:
    """Find the delimiter and the header row, by looking for columns that hold positions."""
    for delimiter in DELIMITERS:
        stream = io.StringIO(text, newline=None)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        rows = enumerate(([cell.strip() for cell in row] for row in reader), 1)
        for _, names in islice(rows, HEADER_SEARCH_ROWS):
            roles = find_roles(names, chosen)
            if not _position_pairs(roles, chosen) or (delimiter == " " and set(text) & set(",;")):
                continue
            if missing := [name for role, name in chosen.items() if role not in roles]:
                raise InputError(f"it has no column {missing[0]!r}, only {', '.join(names)}.")
            kept = {
                n: r
                for n, r in rows
                if any(r) and r != names and not r[0].startswith(COMMENT_STARTS)
            }
            if overlong_rows := [n for n, row in kept.items() if any(row[len(names) :])]:
                raise InputError(
                    f"row {overlong_rows[0]} has more cells than the header has names."
                )
            return _merge_units_row(
                PointTable(names, roles, kept, delimiter), _position_pairs(roles, chosen)
            )
    wanted = f"the columns {', '.join(chosen.values())}, or no " if chosen else ""
    raise InputError(
        f"found no header with {wanted}positions such as line and sample, longitude and latitude, "
        f"or easting and northing; it starts {text.strip()[:60]!r}. Name the columns, as in "
        "--column line=NAME --column sample=NAME."
    )


def _merge_units_row(table: PointTable, pairs: list[tuple[str, str]]) -> PointTable:
    """If the first row under the header holds units, add them to the names, as in `error (cm)`."""
    number, row = next(iter(table.rows.items()), (0, []))
    units = row + [""] * (len(table.names) - len(row))
    roles = [role for pair in pairs for role in pair]
    cells = [units[k] for role in (*roles, "error") for k in table.roles.get(role, [])]
    if not any(cells) or not all(map(UNIT.match, cells)):
        return table
    names = [
        f"{name} ({unit})" if unit else name for name, unit in zip(table.names, units, strict=False)
    ]
    return replace(table, names=names, rows={n: r for n, r in table.rows.items() if n != number})


def _mark_set(table: PointTable, pair: tuple[str, str]) -> MarkSet:
    (x_name, xs), (y_name, ys), (error_name, errors) = map(table.column, (*pair, "error"))
    labels, scenes = (table.column(role)[1] for role in ("class", "scene"))
    position_decimal, error_decimal = (
        decimal_mark(x, table.delimiter) for x in (xs + ys, xs + ys + errors)
    )
    marks, resolutions, blank_rows = [], [], []
    for row, x, y, error, label, scene in zip(
        table.rows, xs, ys, errors, labels, scenes, strict=True
    ):
        if is_missing(x) and is_missing(y):
            blank_rows.append(row)
            continue
        position = []
        try:
            for name, cell, hemispheres in ((x_name, x, "EW"), (y_name, y, "NS")):  # noqa: B007
                if POSITION_PAIRS[pair] == "degrees":
                    value, resolution = to_degrees(cell, position_decimal, hemispheres)
                    resolutions.append(resolution)
                else:
                    value = to_number(cell, position_decimal)
                position.append(value)
            name, cell = error_name, error
            position_error = None if is_missing(cell) else to_number(cell, error_decimal)
        except ValueError as fault:
            raise InputError(f"row {row}: {cell!r} under {name} {fault}.") from None
        marks.append(Mark(f"row {row}", [np.array([position])], label, scene, position_error))
    if blank_rows and marks:
        log.warning(
            "Left out %d rows with no %s, from row %d.", len(blank_rows), x_name, blank_rows[0]
        )
    rounding = degrees_to_metres(min(resolutions) / 2) if resolutions else 0.0
    return MarkSet(f"{x_name} and {y_name}", POSITION_PAIRS[pair], marks, "", error_name, rounding)
