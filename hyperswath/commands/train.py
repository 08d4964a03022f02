from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath.options import common_options, scene_options

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions

TARGET_KINDS = {
    "alike": "The model looks for the spectrum that the marked targets share.",
    "unlike": "The marked targets are unlike each other, so the model looks for what stands out.",
    "patch": "The marked targets cover wide areas, so the model looks for their material.",
    "spectrum": "The model looks for the given spectrum.",
}


@scene_options.reads_scenes()
def train(
    options: "SceneOptions",
    output: Annotated[Path, typer.Option("--output", "-o", help="The .hsw file to write.")],
    scenes: Annotated[
        list[Path] | None,
        typer.Argument(metavar="SCENE...", help="Scenes of the camera. --add-to needs none."),
    ] = None,
    points: Annotated[
        list[Path] | None,
        typer.Option(
            help="One coarse point or region per target: CSV, a vector file or a mask; repeat it."
        ),
    ] = None,
    spectrum: Annotated[
        list[Path] | None,
        typer.Option(help="A target's spectrum, or a library of spectra; repeat it."),
    ] = None,
    not_target: Annotated[
        list[Path] | None,
        typer.Option(help="Points or regions on ground that is no target; repeat it."),
    ] = None,
    add_to: Annotated[
        Path | None, typer.Option(help="A model whose lessons are kept, without its scenes.")
    ] = None,
    classes: scene_options.Classes = None,
    column: scene_options.Columns = None,
    crs: scene_options.Crs = "",
    position_error: Annotated[
        float,
        typer.Option(
            min=0,
            help="The error of points that state none: metres, or pixels for pixel positions.",
        ),
    ] = 0,
    background: Annotated[
        list[Path] | None, typer.Option(help="A scene that holds no target; repeat it.")
    ] = None,
    seed: common_options.Seed = 0,
    recipe: common_options.RecipeName = "default",
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
) -> None:
    """Train a model from scenes, and a few points or a spectrum."""
    from hyperswath.api import training
    from hyperswath.api.models import check_model_path
    from hyperswath.terminal.progress import progress_bar_on_demand
    from hyperswath.terminal.tables import show_tables
    from hyperswath_core.errors import InputError
    from hyperswath_core.extras import require
    from hyperswath_core.model.describe import describe_picks, describe_verdict
    from hyperswath_core.table import Table

    if not (points or spectrum or add_to):
        raise InputError("Say what to look for, with --points or --spectrum.")
    scenes = scenes or []
    check_model_path(output)
    require("matplotlib")
    options.check_for_scenes(len(scenes))
    opened = [scene_options.open_with_progress(path, options) for path in scenes]
    background_options = replace(options, locations=None)
    opened += [
        scene_options.open_with_progress(path, background_options) for path in background or []
    ]
    with progress_bar_on_demand("Training") as progress:
        model = training.train(
            opened[: len(scenes)],
            points or None,
            spectrum=spectrum or None,
            not_target=not_target or None,
            add_to=add_to,
            classes=classes,
            columns=scene_options.roles(column),
            crs=crs,
            position_error=position_error,
            background=opened[len(scenes) :],
            seed=seed,
            recipe=recipe,
            device=device,
            progress=progress,
        )
    model.save(output)

    from hyperswath_train.fitting.training_picture import save_training_picture

    save_training_picture(model, opened, picture := output.with_name(f"{output.name}.png"))
    if model.picks:
        show_tables([Table(*describe_picks(model, [scene.path.name for scene in opened]))], None)
    if model.adaptation:
        print(TARGET_KINDS[model.adaptation.kind])
    print(
        f"Wrote {output}, for {', '.join(model.classes)}. {picture} shows the spectra it learned."
    )
    print(describe_verdict(model))
