"""Options of the commands that use STIM."""

from typing import Annotated, Literal

import typer

Radius = Annotated[int | None, typer.Option(help="Of the window, from 1 to 5. Default: 3.")]
FusionKind = Annotated[
    Literal["default", "paper"] | None,
    typer.Option(help="paper: the published energy, min-max scaling and a threshold of 0.5."),
]
