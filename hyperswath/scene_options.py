"""The options of every command that takes a scene or points, and opening a scene with them."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from hyperswath_core.scene import Scene

Saturation = Annotated[
    float | None,
    typer.Option(help="Stored values from here up are invalid: 4095 for a 12-bit camera."),
]
Scale = Annotated[
    float | None,
    typer.Option(help="Divide the stored values by this, in place of the file's scale factor."),
]
Wavelengths = Annotated[
    Path | None, typer.Option(help="A text file of band centres, in place of the scene's own.")
]
Locations = Annotated[
    Path | None, typer.Option(help="Longitude and latitude per pixel, such as AVIRIS-NG's loc.")
]
CutShort = Annotated[
    bool, typer.Option("--cut-short", help="Open a truncated recording up to its last whole line.")
]

Classes = Annotated[
    list[str] | None, typer.Option("--class", help="Take this class; repeat it. Default: all.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column that holds the line, sample, easting, northing, lon, lat, class, scene "
        "or error; repeat it.",
    ),
]
Crs = Annotated[
    str, typer.Option(help="The points' EPSG code where it is not the scene's, or pixel.")
]


def roles(columns: list[str] | None) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in columns or [])
    return {role.strip().lower(): name for role, _, name in pairs}


def open_with_progress(
    path: Path, dark: Path | None = None, white: Path | None = None, **options: Any
) -> "Scene":
    """`open_scene`, with a bar if the file has to be unpacked."""
    from hyperswath.display import progress_bar
    from hyperswath_core.open_scene import Reading

    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar(f"Unpacking {path.name}")))
        return Reading(dark, white, **options).for_scene(path).open(path, lambda *at: bar()(*at))


def check_locations(locations: Path | None, scenes: list[Path]) -> None:
    from hyperswath_core.errors import InputError

    if locations and len(scenes) > 1:
        raise InputError("--locations belongs to one scene; give the scenes one at a time.")
