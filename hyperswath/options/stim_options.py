"""Options of the commands that use STIM, the anomaly detector."""

from typing import Annotated, Literal

import typer

Radius = Annotated[int | None, typer.Option(help="The window's radius, from 1 to 5. Default: 3.")]
FusionKind = Annotated[
    Literal["default", "paper"] | None,
    typer.Option(help="paper: the published energy, min-max scaling and a threshold of 0.5."),
]
