from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath import options, scene_options

if TYPE_CHECKING:
    from hyperswath_core.open_scene import Reading


@scene_options.reads_scenes()
def evaluate(
    reading: "Reading",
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
    recipe: options.RecipeName = "default",
    seed: options.Seed = 0,
    classes: scene_options.Classes = None,
    column: scene_options.Columns = None,
    crs: scene_options.Crs = "",
    false_alarm_rate: options.FalseAlarmRate = options.DEFAULT_FALSE_ALARM_RATE,
) -> None:
    """Measure a model on known targets, in both modes, beside the classical detectors."""
    from hyperswath.display import progress_bar, show_tables
    from hyperswath_bench import evaluation
    from hyperswath_core.errors import InputError
    from hyperswath_core.model_file import load_model
    from hyperswath_core.points import read_points

    if len(files) != (1 if split else 2):
        raise InputError("Give a model and a scene, or --split and a scene.")
    if output:
        from hyperswath_bench.evaluation_plots import save_plots
    scene = scene_options.open_with_progress(files[-1], reading)
    targets = read_points(
        truth, [scene], classes=classes or (), columns=scene_options.roles(column), crs=crs
    )
    if split:
        from hyperswath_bench.split import describe_split, split_scene
        from hyperswath_export.build import build_model
        from hyperswath_train.recipes import recipe_named

        training, test = split_scene(scene, targets, guard, seed)
        print(describe_split(training, test, len(targets)))
        (part, points), (scene, targets) = training, test
        with progress_bar("Training") as progress:
            model = build_model([part], points, recipe_named(recipe), seed, progress=progress)
    else:
        model = load_model(files[0])
    with progress_bar("Scoring") as progress:
        outcomes = evaluation.evaluate(model, scene, targets, false_alarm_rate, progress)
    tables = [table for each in outcomes for table in evaluation.tabulate(each, false_alarm_rate)]
    show_tables(tables, output and output / "evaluation.json", timed=False)
    if output:
        save_plots(outcomes, output)
