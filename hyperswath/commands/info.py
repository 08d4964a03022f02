from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath import scene_options

if TYPE_CHECKING:
    from hyperswath_core.open_scene import Reading


@scene_options.reads_scenes()
def info(
    reading: "Reading",
    file: Annotated[Path, typer.Argument(help="A scene or a .hsw model.")],
) -> None:
    """Show what was understood of a scene or a model."""
    from hyperswath_core.describe import describe_model, describe_scene
    from hyperswath_core.model_file import load_model

    if file.suffix.lower() == ".hsw":
        facts = describe_model(load_model(file))
    else:
        facts = describe_scene(scene_options.open_with_progress(file, reading))
    for name, value in facts.items():
        print(f"{name + ':':16}{value}")
