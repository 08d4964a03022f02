from typing import Annotated

import typer

from hyperswath.options import common_options

app = typer.Typer(rich_markup_mode=None)


@app.command()
def context(
    runs: Annotated[int, typer.Option(min=1, help="Timed runs.")] = 5,
    json_file: common_options.JsonFile = None,
) -> None:
    """Time Context Mode on one core, on a usual scene and on one that is all target."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.context_mode import context_speed

    with progress_bar("Timing") as progress:
        table = context_speed(runs, progress)
    show_tables([table], json_file, hardware())
