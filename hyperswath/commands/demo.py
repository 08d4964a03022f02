from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options


def demo(
    folder: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for its files.")
    ] = Path("demo"),
    seed: common_options.Seed = 0,
    live: Annotated[
        bool, typer.Option("--live", help="Fly until Ctrl-C, and show it on the live page.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65_535, help="The live page's port. Default: a free one.")
    ] = 0,
) -> None:
    """Simulate a flight, train on it, export, and stream a second flight."""
    from hyperswath.demo import steps

    if live:
        from hyperswath.demo.live import fly_live

        fly_live(folder, seed, port)
        return
    steps.prepare(folder, seed)
    steps.fly(folder)
