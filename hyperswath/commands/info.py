from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath.options import scene_options

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions


@scene_options.reads_scenes()
def info(
    options: "SceneOptions",
    file: Annotated[Path, typer.Argument(help="A scene or a .hsw model.")],
) -> None:
    """Show what Hyperswath reads from a scene or a model file."""
    from hyperswath_core.model.describe import describe_model
    from hyperswath_core.model.model_file import load_model
    from hyperswath_core.scenes.describe import describe_scene

    if file.suffix.lower() == ".hsw":
        facts = describe_model(load_model(file))
    else:
        facts = describe_scene(scene_options.open_with_progress(file, options))
    for name, value in facts.items():
        print(f"{name + ':':16}{value}")
