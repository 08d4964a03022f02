from pathlib import Path
from typing import Annotated

import typer

from hyperswath import options


def demo(
    folder: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for its files.")
    ] = Path("demo"),
    seed: options.Seed = 0,
) -> None:
    """Simulate a flight, train on it, export, and stream a second flight."""
    from hyperswath import demo as steps

    steps.prepare(folder, seed)
    steps.fly(folder)
