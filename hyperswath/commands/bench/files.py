import logging
from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options

app = typer.Typer(rich_markup_mode=None)
Folder = Annotated[
    Path | None, typer.Option(help="Where to write the scenes. Default: the temporary folder.")
]
Runs = Annotated[int, typer.Option(min=1, help="Timed runs, after one to warm up.")]


@app.command()
def files(
    gigabytes: Annotated[float, typer.Option(min=0.01, help="The larger flight line's size.")] = 10,
    bands: Annotated[int, typer.Option(min=8)] = 224,
    folder: Folder = None,
    json_file: common_options.JsonFile = None,
) -> None:
    """Measure the time and memory of info, train and detect on a large file. Linux only."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.large_files import file_speed
    from hyperswath_core.extras import require

    require("torch", "matplotlib")
    with progress_bar("Timing") as progress:
        tables = file_speed(gigabytes, bands, folder, progress)
    show_tables(tables, json_file, hardware())


@app.command()
def adaptation(
    gigabytes: Annotated[float, typer.Option(min=0.01, help="The flight line's size.")] = 10,
    runs: Runs = 3,
    folder: Folder = None,
    json_file: common_options.JsonFile = None,
) -> None:
    """Time detect on one core, with adaptation and without. Linux only."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.adaptation import adaptation_speed

    with progress_bar("Timing") as progress:
        table = adaptation_speed(gigabytes, runs, folder, progress)
    show_tables([table], json_file, hardware())


@app.command()
def release(
    other: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="Another install's `hyperswath` program."),
    ],
    gigabytes: Annotated[float, typer.Option(min=0.01, help="The flight line's size.")] = 10,
    bands: Annotated[int, typer.Option(min=8)] = 224,
    runs: Runs = 1,
    folder: Folder = None,
    json_file: common_options.JsonFile = None,
) -> None:
    """Time detect in both modes, against another release of Hyperswath. Linux only."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.earlier_release import release_speed

    with progress_bar("Timing") as progress:
        table = release_speed(other.absolute(), gigabytes, bands, runs, folder, progress)
    show_tables([table], json_file, hardware())


@app.command()
def archive(
    gigabytes: Annotated[
        float, typer.Option(min=0.01, help="How much data `detect` is given.")
    ] = 12,
    folder: Folder = None,
    json_file: common_options.JsonFile = None,
) -> None:
    """Time detect and stim on one and two Dask workers, and on local cores. Linux only."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.archive import archive_speed
    from hyperswath_core.extras import require

    require("torch", "matplotlib")
    with progress_bar("Timing") as progress:
        tables = archive_speed(gigabytes, folder, progress)
    show_tables(tables, json_file, hardware())


@app.command()
def inputs(
    runs: Runs = 3,
    json_file: common_options.JsonFile = None,
) -> None:
    """Time Pixel Mode, STIM and detect on unusual widths, types and memory orders, at two sizes."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.odd_inputs import input_speed

    logging.disable(logging.WARNING)  # some of the scenes are blank on purpose
    with progress_bar("Timing") as progress:
        tables = input_speed(runs, progress)
    show_tables(tables, json_file, hardware())
