"""Progress bars and tables on the terminal."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress as Bar
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from hyperswath_bench.report import Table, hardware
from hyperswath_core.files import atomic_path
from hyperswath_core.tiling import Progress


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    # Printed lines go above the bar, unless they are on their way to a file.
    with Bar(console=Console(stderr=True), redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_tables(tables: list[Table], json_file: Path | None, timed: bool = True) -> None:
    """Print the tables, under the hardware's name if they hold times, and write them as JSON."""
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    machine = hardware() if timed else {}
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
