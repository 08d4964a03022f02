from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options

app = typer.Typer(rich_markup_mode=None)


@app.command()
def stim(
    bands: Annotated[
        list[int] | None, typer.Option(min=1, max=1000, help="Default: 64, 200 and 425.")
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="Timed runs, after one to warm up.")] = 3,
    json_file: common_options.JsonFile = None,
) -> None:
    """Time STIM's descriptors against a per-pixel loop and windowed RX."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.stim import stim_speed

    with progress_bar("Timing") as progress:
        tables = stim_speed(bands or [64, 200, 425], runs, progress)
    show_tables(tables, json_file, hardware())


@app.command()
def tune(json_file: common_options.JsonFile = None) -> None:
    """Time `tune` on three scenes of the paper's size."""
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.stim import tuning_speed
    from hyperswath_core.extras import require

    require("pymoo", "matplotlib")
    show_tables(tuning_speed(), json_file, hardware())


@app.command()
def stim_accuracy(
    scenes: common_options.Scenes,
    truth: Annotated[
        list[Path], typer.Option(help="A mask or points: one file, or one per scene in order.")
    ],
    json_file: common_options.JsonFile = None,
) -> None:
    """Compare the accuracy of STIM's fusions with global RX, on labelled scenes."""
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.accuracy.stim import stim_accuracy
    from hyperswath_core.scenes.opening import open_scene
    from hyperswath_train.stim_tuning.tuning import read_truth

    opened = [open_scene(path) for path in scenes]
    show_tables(stim_accuracy(opened, read_truth(truth, opened)), json_file)


@app.command()
def stim_paper(
    scene: Annotated[Path, typer.Argument(help="Indian Pines, or any other scene.")],
    seed: common_options.Seed = 0,
    json_file: common_options.JsonFile = None,
) -> None:
    """Repeat the STIM paper's weight search and ablation."""
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.accuracy.stim import paper_experiment
    from hyperswath_core.scenes.opening import open_scene

    show_tables(paper_experiment(open_scene(scene), seed), json_file)
