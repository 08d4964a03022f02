from typing import Annotated

import typer

from hyperswath import options

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def pixel(
    context: typer.Context,
    bands: Annotated[
        list[int] | None, typer.Option(min=1, help="Default: 64, 224 and 360.")
    ] = None,
    runs: Annotated[
        int, typer.Option(min=1, help="Timed runs, after a tenth as many to warm up.")
    ] = 500,
    json_file: options.JsonFile = None,
) -> None:
    """Measure Hyperswath beside its peers. With no subcommand: Pixel Mode on the CPU."""
    if context.invoked_subcommand:
        return
    from hyperswath.display import progress_bar, show_tables
    from hyperswath_bench.pixel_speed import pixel_speed

    with progress_bar("Timing") as progress:
        tables = pixel_speed(bands or [64, 224, 360], runs, progress)
    show_tables(tables, json_file)
