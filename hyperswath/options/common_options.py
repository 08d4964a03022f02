"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .hsw file from `train`.")]
Scenes = Annotated[list[Path], typer.Argument(metavar="SCENE...", help="Hyperspectral scenes.")]
Backend = Annotated[
    str,
    typer.Option(help="auto; on the CPU, numba or onnx; on a GPU, triton, tensorrt or onnx-cuda."),
]
Threads = Annotated[int | None, typer.Option(min=1, help="Default: every core allowed.")]
Dark = Annotated[Path | None, typer.Option(help="Dark reference, for raw counts.")]
White = Annotated[Path | None, typer.Option(help="White reference, for raw counts.")]
FalseAlarmRate = Annotated[
    float, typer.Option(help="False alarms per background pixel; sets the threshold.")
]
Frozen = Annotated[
    bool, typer.Option("--frozen", help="Do not adapt to the flight's light and ground.")
]
Seed = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")
]
RecipeName = Annotated[str, typer.Option(help="default, or paper for the published settings.")]
JsonFile = Annotated[Path | None, typer.Option("--json", help="Also write the figures here.")]

DEFAULT_FALSE_ALARM_RATE = 1e-4
