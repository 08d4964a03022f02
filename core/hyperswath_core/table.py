"""A table of figures, which is shown on the terminal or in a notebook, and written as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hyperswath_core.files import atomic_path


@dataclass(frozen=True)
class Table:
    title: str
    # Each row maps a column name, which includes its unit, to a number, text or a pass/fail bool.
    rows: list[dict[str, object]]

    def as_text(self) -> tuple[list[str], list[list[str]]]:
        """Return the columns' names, and each row's cells as they are shown."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        return names, [[_cell(row.get(name)) for name in names] for row in self.rows]


def write_tables(
    path: Path, tables: Sequence[Table], hardware: Mapping[str, str], **facts: object
) -> None:
    """Write the tables as JSON, after any other `facts`. `hardware` is the machine, if timed."""
    document = {**facts, "hardware": dict(hardware), "tables": [asdict(table) for table in tables]}
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(document, indent=1))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return "" if value is None else str(value)
