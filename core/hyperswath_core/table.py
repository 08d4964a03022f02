"""A table of figures, which the command line prints and writes as JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    # Each row maps a column name, which includes its unit, to a number, text or a pass/fail bool.
    rows: list[dict[str, object]]
