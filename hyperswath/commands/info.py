from pathlib import Path
from typing import Annotated

import typer


def info(file: Annotated[Path, typer.Argument(help="A scene or a .hsw model.")]) -> None:
    """Show what was understood of a scene or a model."""
    from hyperswath_core.describe import describe_model, describe_scene
    from hyperswath_core.model_file import load_model
    from hyperswath_core.open_scene import open_scene

    is_model = file.suffix.lower() == ".hsw"
    facts = describe_model(load_model(file)) if is_model else describe_scene(open_scene(file))
    for name, value in facts.items():
        print(f"{name + ':':16}{value}")
