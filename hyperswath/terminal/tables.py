"""Printing tables, and writing them as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from hyperswath_core.files import atomic_path
from hyperswath_core.table import Table


def show_tables(
    tables: list[Table], json_file: Path | None, hardware: Mapping[str, str] | None = None
) -> None:
    """Print the tables and write them as JSON. `hardware` names the machine that was timed."""
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    machine = dict(hardware or {})
    for name, value in machine.items():
        console.print(f"{name}: {value}")
    for table in tables:
        names = list(dict.fromkeys(name for row in table.rows for name in row))
        grid = Grid(*(Column(Text(name), overflow="fold") for name in names), box=box.SIMPLE_HEAD)
        for row in table.rows:
            grid.add_row(*(Text(_cell(row.get(name))) for name in names))
        console.print(f"\n{table.title}", grid)
    if json_file:
        document = {"hardware": machine, "tables": [asdict(table) for table in tables]}
        with atomic_path(json_file) as scratch:
            scratch.write_text(json.dumps(document, indent=1))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return "" if value is None else str(value)
