from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options

app = typer.Typer(rich_markup_mode=None)


@app.command()
def service(
    seconds: Annotated[float, typer.Option(min=3, help="How long the clients are busy.")] = 30,
    runs: Annotated[int, typer.Option(min=1, help="Timed requests to each route.")] = 50,
    json_file: common_options.JsonFile = None,
) -> None:
    """Measure `hyperswath serve`: the cost of HTTP, and busy clients during a stream."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.service import service_speed

    with progress_bar("Serving") as progress:
        tables = service_speed(seconds, runs, progress)
    show_tables(tables, json_file, hardware())


@app.command()
def second_look(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="FOLDER...",
            help="Each with model.hsw, test.hdr and truth.npy: 0 for background, a number for "
            "each target, and -1 where a detection counts as neither.",
        ),
    ],
    json_file: common_options.JsonFile = None,
) -> None:
    """Count the false alarms removed and targets lost by rescoring detections in Context Mode."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.accuracy.second_look import second_look as measure

    with progress_bar("Looking") as progress:
        tables = measure(folders, progress)
    show_tables(tables, json_file)
