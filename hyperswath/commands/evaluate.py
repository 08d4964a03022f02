from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    truth: Annotated[
        list[Path], typer.Option(help="A mask of the targets, or their points; repeat it.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the JSON and plots.")
    ] = None,
    split: Annotated[
        bool, typer.Option("--split", help="Train on one part of the scene, and test on the rest.")
    ] = False,
    guard: Annotated[
        int | None,
        typer.Option(
            min=0, help="Pixels left out between the parts. Default: 10, or fewer if crowded."
        ),
    ] = None,
    recipe: common_options.RecipeName = "default",
    seed: common_options.Seed = 0,
    classes: scene_options.Classes = None,
    column: scene_options.Columns = None,
    crs: scene_options.Crs = "",
    false_alarm_rate: common_options.FalseAlarmRate = common_options.DEFAULT_FALSE_ALARM_RATE,
    frozen: common_options.Frozen = False,
) -> None:
    """Measure a model on known targets, in both modes, beside the classical detectors."""
    from hyperswath.api import evaluating
    from hyperswath.terminal.progress import progress_bar_on_demand
    from hyperswath.terminal.tables import show_tables
    from hyperswath_core.errors import InputError
    from hyperswath_core.extras import require
    from hyperswath_core.files import check_folder

    if len(files) != (1 if split else 2):
        raise InputError("Give a model and a scene, or --split and a scene.")
    if output:
        check_folder(output)
        require("matplotlib")
    scene = scene_options.open_with_progress(files[-1], options)
    with progress_bar_on_demand("Training" if split else "Scoring") as progress:
        shared: dict[str, Any] = {
            "classes": classes,
            "columns": scene_options.roles(column),
            "crs": crs,
            "false_alarm_rate": false_alarm_rate,
            "frozen": frozen,
            "progress": progress,
        }
        if split:
            evaluation = evaluating.evaluate_split(
                scene, truth, guard=guard, recipe=recipe, seed=seed, **shared
            )
        else:
            evaluation = evaluating.evaluate(files[0], scene, truth, **shared)
    print(evaluation)
    show_tables(evaluation.tables, None)
    if output:
        evaluation.save(output)
