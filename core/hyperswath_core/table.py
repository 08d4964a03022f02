"""A table of figures, which the command line prints and writes as JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, object]]  # column name, with its unit, to a number, text or a verdict
