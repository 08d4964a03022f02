from pathlib import Path
from typing import Annotated

import typer

from hyperswath import options, scene_options


def info(
    file: Annotated[Path, typer.Argument(help="A scene or a .hsw model.")],
    dark: options.Dark = None,
    white: options.White = None,
    saturation: scene_options.Saturation = None,
    scale: scene_options.Scale = None,
    wavelengths: scene_options.Wavelengths = None,
    locations: scene_options.Locations = None,
    cut_short: scene_options.CutShort = False,
) -> None:
    """Show what was understood of a scene or a model."""
    from hyperswath_core.describe import describe_model, describe_scene
    from hyperswath_core.model_file import load_model

    if file.suffix.lower() == ".hsw":
        facts = describe_model(load_model(file))
    else:
        stored = {"saturation": saturation, "scale": scale, "wavelengths": wavelengths}
        scene = scene_options.open_with_progress(
            file, dark, white, locations=locations, cut_short=cut_short, **stored
        )
        facts = describe_scene(scene)
    for name, value in facts.items():
        print(f"{name + ':':16}{value}")
