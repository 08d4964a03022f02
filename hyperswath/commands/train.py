from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath import options, scene_options

if TYPE_CHECKING:
    from hyperswath_core.open_scene import Reading


@scene_options.reads_scenes()
def train(
    reading: "Reading",
    scenes: options.Scenes,
    points: Annotated[
        Path,
        typer.Option(help="One coarse point or region per target: CSV, GeoJSON, KML or a mask."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .hsw file to write.")],
    classes: scene_options.Classes = None,
    column: scene_options.Columns = None,
    crs: scene_options.Crs = "",
    position_error: Annotated[
        float, typer.Option(min=0, help="Of points that state none: metres, or pixels for pixels.")
    ] = 0,
    background: Annotated[
        list[Path] | None, typer.Option(help="A scene that holds no target; repeat it.")
    ] = None,
    seed: options.Seed = 0,
    recipe: options.RecipeName = "default",
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
) -> None:
    """Train a model from scenes and a few points."""
    from hyperswath.display import progress_bar, show_tables
    from hyperswath_bench.report import Table
    from hyperswath_core.describe import describe_picks
    from hyperswath_core.errors import InputError
    from hyperswath_core.model_file import save_model
    from hyperswath_core.points import read_points
    from hyperswath_train.recipes import recipe_named

    settings, paths = recipe_named(recipe), [*scenes, *(background or [])]
    if output.is_dir() or (output.exists() and output.suffix.lower() != ".hsw"):
        raise InputError(f"{output} exists and is not a .hsw model; choose another name.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A scene is given twice.")
    reading.check_for(len(scenes))
    opened = [scene_options.open_with_progress(path, reading) for path in scenes]
    unplaced = replace(reading, locations=None)
    opened += [scene_options.open_with_progress(path, unplaced) for path in background or []]
    marks = read_points(
        points,
        opened[: len(scenes)],
        classes=classes or (),
        columns=scene_options.roles(column),
        crs=crs,
        error=position_error,
    )

    from hyperswath_export.build import build_model
    from hyperswath_export.training_picture import save_training_picture

    with progress_bar("Training") as progress:
        model = build_model(opened, marks, settings, seed, device, progress)
    save_model(model, output)
    save_training_picture(model, opened, picture := output.with_name(f"{output.name}.png"))
    title, rows = describe_picks(model, [scene.path.name for scene in opened])
    show_tables([Table(title, rows)], None, timed=False)
    print(
        f"Wrote {output}, for {', '.join(model.classes)}. {picture} shows the spectra it learned."
    )
