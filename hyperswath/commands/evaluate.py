from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath.options import common_options, scene_options

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions


@scene_options.reads_scenes()
def evaluate(
    options: "SceneOptions",
    files: Annotated[
        list[Path], typer.Argument(metavar="MODEL SCENE", help="With --split, the scene alone.")
    ],
    truth: Annotated[Path, typer.Option(help="A mask of the targets, or their points.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the JSON and plots.")
    ] = None,
    split: Annotated[
        bool, typer.Option("--split", help="Train on one part of the scene, and test on the rest.")
    ] = False,
    guard: Annotated[int, typer.Option(min=0, help="Pixels left out between the parts.")] = 10,
    recipe: common_options.RecipeName = "default",
    seed: common_options.Seed = 0,
    classes: scene_options.Classes = None,
    column: scene_options.Columns = None,
    crs: scene_options.Crs = "",
    false_alarm_rate: common_options.FalseAlarmRate = common_options.DEFAULT_FALSE_ALARM_RATE,
    frozen: common_options.Frozen = False,
) -> None:
    """Measure a model on known targets, in both modes, beside the classical detectors."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_core.errors import InputError
    from hyperswath_core.labels.points import read_points
    from hyperswath_core.model.model_file import load_model
    from hyperswath_train.evaluation import comparison

    if len(files) != (1 if split else 2):
        raise InputError("Give a model and a scene, or --split and a scene.")
    if output:
        from hyperswath_train.evaluation.plots import save_plots
    scene = scene_options.open_with_progress(files[-1], options)
    targets = read_points(
        truth, [scene], classes=classes or (), columns=scene_options.roles(column), crs=crs
    )
    if split:
        from hyperswath_train.build import build_model
        from hyperswath_train.evaluation.split import describe_split, split_scene
        from hyperswath_train.recipes import recipe_named

        training, test = split_scene(scene, targets, guard, seed)
        print(describe_split(training, test, len(targets)))
        (part, points), (scene, targets) = training, test
        with progress_bar("Training") as progress:
            model = build_model([part], points, recipe_named(recipe), seed, progress=progress)
    else:
        model = load_model(files[0])
    with progress_bar("Scoring") as progress:
        outcomes = comparison.evaluate(model, scene, targets, false_alarm_rate, progress, frozen)
    tables = [table for each in outcomes for table in comparison.tabulate(each, false_alarm_rate)]
    show_tables(tables, output and output / "evaluation.json")
    if output:
        save_plots(outcomes, output)
