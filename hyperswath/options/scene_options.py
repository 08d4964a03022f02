"""The options of every command that takes a scene or points, and opening a scene with them."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hyperswath.options import common_options

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions
    from hyperswath_core.scenes.scene import Scene

Command = Callable[..., None]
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
SCENE_OPTIONS = {
    "dark": (common_options.Dark, None),
    "white": (common_options.White, None),
    "saturation": (Saturation, None),
    "scale": (Scale, None),
    "wavelengths": (Wavelengths, None),
    "locations": (Locations, None),
    "cut_short": (CutShort, False),
}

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
    """Parse the `--column ROLE=NAME` options into a mapping from role to column name."""
    pairs = (pair.partition("=") for pair in columns or [])
    return {role.strip().lower(): name for role, _, name in pairs}


def reads_scenes(*without: str) -> Callable[[Command], Command]:
    """Return a decorator that adds the SCENE_OPTIONS to a command, except those in `without`.

    The command receives their values as one SceneOptions, in its argument `options`.
    """
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in SCENE_OPTIONS.items()
        if name not in without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def expanded(**values: Any) -> None:
            from hyperswath_core.scenes.opening import SceneOptions

            options = SceneOptions(**{option.name: values.pop(option.name) for option in shared})
            command(options=options, **values)

        own = [one for one in signature(command).parameters.values() if one.name != "options"]
        expanded.__signature__ = Signature(own + shared)  # type: ignore[attr-defined]
        expanded.__annotations__ = {one.name: one.annotation for one in own + shared}
        return expanded

    return decorate


def open_with_progress(path: Path, options: "SceneOptions") -> "Scene":
    """Open a scene, and show a progress bar if the file has to be unpacked."""
    from hyperswath.terminal.progress import progress_bar_on_demand

    with progress_bar_on_demand(f"Unpacking {path.name}") as progress:
        return options.for_scene(path).open(path, progress)
