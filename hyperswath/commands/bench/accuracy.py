from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options

app = typer.Typer(rich_markup_mode=None)
Seeds = Annotated[int, typer.Option(min=1, help="How many seeds to average, from 0 up.")]


@app.command()
def tasks(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="FOLDER...",
            help="Each has a subfolder per task: train.hdr, points.csv, test.hdr, truth.npy.",
        ),
    ],
    seed: common_options.Seed = 0,
    recipe: common_options.RecipeName = "default",
    frozen: Annotated[bool, typer.Option("--frozen", help="Detect with no adaptation.")] = False,
    json_file: common_options.JsonFile = None,
) -> None:
    """Train and detect on folders of tasks, and compare the accuracy with classical detectors."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.accuracy.tasks import TaskSettings, task_accuracy
    from hyperswath_train.recipes import recipe_named

    rate = common_options.DEFAULT_FALSE_ALARM_RATE
    settings = TaskSettings(recipe_named(recipe), seed, rate, frozen)
    with progress_bar("Scoring tasks") as progress:
        tables = task_accuracy(folders, settings, progress)
    show_tables(tables, json_file)


@app.command()
def aster(
    library: Annotated[
        Path, typer.Argument(help="CSV: a wavelength column, then one per material.")
    ],
    target: Annotated[str, typer.Option(help="The target's column.")] = "red_slate",
    recipe: common_options.RecipeName = "default",
    seeds: Seeds = 3,
    json_file: common_options.JsonFile = None,
) -> None:
    """Run the paper's simulated experiment on any spectral library."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.accuracy.aster import Library, aster_accuracy
    from hyperswath_train.recipes import recipe_named

    spectra, settings = Library.read(library, target), recipe_named(recipe)
    with progress_bar("Training") as progress:
        table = aster_accuracy(spectra, settings, range(seeds), progress)
    show_tables([table], json_file)


@app.command()
def ablation(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="SCENE TRUTH...", help="Pairs of a scene and its targets."),
    ],
    recipe: common_options.RecipeName = "default",
    guard: Annotated[int, typer.Option(min=0, help="Pixels left out between the parts.")] = 4,
    seeds: Seeds = 1,
    json_file: common_options.JsonFile = None,
) -> None:
    """Measure what each part of the method adds, on scenes split into training and test parts."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.accuracy.ablation import ablate
    from hyperswath_core.errors import InputError
    from hyperswath_core.labels.points import read_points
    from hyperswath_core.scenes.opening import open_scene
    from hyperswath_train.recipes import recipe_named

    if len(files) % 2:
        raise InputError("Give each scene with its truth, in pairs.")
    scenes = [open_scene(path) for path in files[::2]]
    cases = [(s, read_points(truth, [s])) for s, truth in zip(scenes, files[1::2], strict=True)]
    with progress_bar("Training") as progress:
        table = ablate(cases, recipe_named(recipe), guard, range(seeds), progress)
    show_tables([table], json_file)
