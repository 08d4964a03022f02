from pathlib import Path
from typing import Annotated

import typer

from hyperswath import options


def train(
    scenes: options.Scenes,
    points: Annotated[Path, typer.Option(help="One coarse point per target.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .hsw file to write.")],
    seed: options.Seed = 0,
    recipe: Annotated[
        str, typer.Option(help="default, or paper for the published settings.")
    ] = "default",
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    dark: options.Dark = None,
    white: options.White = None,
) -> None:
    """Train a model from scenes and a few points."""
    from hyperswath.display import progress_bar
    from hyperswath_core.model_file import save_model
    from hyperswath_core.open_scene import open_scene
    from hyperswath_core.points import read_points
    from hyperswath_train.recipes import recipe_named

    opened = [open_scene(path, dark, white) for path in scenes]
    marks, settings = read_points(points), recipe_named(recipe)

    from hyperswath_export.build import build_model

    with progress_bar("Training") as progress:
        model = build_model(opened, marks, settings, seed, device, progress)
    save_model(model, output)
    print(f"Wrote {output}: {', '.join(model.classes)}.")
