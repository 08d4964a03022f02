"""Printing tables, and writing them as JSON."""

from collections.abc import Mapping
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from hyperswath_core.table import Table, write_tables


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
        names, rows = table.as_text()
        grid = Grid(*(Column(Text(name), overflow="fold") for name in names), box=box.SIMPLE_HEAD)
        for row in rows:
            grid.add_row(*map(Text, row))
        console.print(f"\n{table.title}", grid)
    if json_file:
        write_tables(json_file, tables, machine)
