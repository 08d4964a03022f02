from typing import Annotated

import typer

from hyperswath.options import common_options


def stream(
    seconds: Annotated[float, typer.Option(min=1, help="How long each steady flight lasts.")] = 30,
    json_file: common_options.JsonFile = None,
) -> None:
    """Measure `hyperswath run`: start-up, top speed, steady flights, and overload."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_bench.speed.stream import stream_speed

    with progress_bar("Streaming") as progress:
        tables = stream_speed(seconds, progress)
    show_tables(tables, json_file, hardware())
