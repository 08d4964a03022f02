"""The arguments that `detect` and `stim` share."""

from pathlib import Path
from typing import Annotated

import typer

Scenes = Annotated[
    list[Path], typer.Argument(metavar="SCENE...", help="Hyperspectral scenes, or folders of them.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on this Dask cluster, whose workers see these files."
    ),
]
