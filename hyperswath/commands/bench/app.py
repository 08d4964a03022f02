"""The `bench` command, which times Pixel Mode, and its subcommands."""

from typing import Annotated

import typer

from hyperswath.commands.bench import accuracy, files, gpu, modes, service, stim, stream
from hyperswath.options import common_options

app = typer.Typer(rich_markup_mode=None)
app.command()(stream.stream)
app.command()(gpu.gpu)
for group in (files, modes, stim, service, accuracy):
    app.add_typer(group.app)


@app.callback(invoke_without_command=True)
def pixel(
    context: typer.Context,
    bands: Annotated[
        list[int] | None, typer.Option(min=1, help="Default: 64, 120, 224 and 360.")
    ] = None,
    runs: Annotated[
        int, typer.Option(min=1, help="Timed runs, after a tenth as many to warm up.")
    ] = 200,
    json_file: common_options.JsonFile = None,
) -> None:
    """Compare Hyperswath with other programs. With no subcommand, time Pixel Mode on the CPU."""
    if context.invoked_subcommand:
        return
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.pixel_mode import pixel_speed

    with progress_bar("Timing") as progress:
        tables = pixel_speed(bands or [64, 120, 224, 360], runs, progress)
    show_tables(tables, json_file, hardware())
