from typing import Annotated

import typer

from hyperswath import options


def stream(
    seconds: Annotated[float, typer.Option(min=1, help="How long the steady flight lasts.")] = 30,
    json_file: options.JsonFile = None,
) -> None:
    """`hyperswath run`: its start, its top speed, a steady flight, and overload."""
    from hyperswath.display import progress_bar, show_tables
    from hyperswath_bench.stream_speed import stream_speed

    with progress_bar("Streaming") as progress:
        tables = stream_speed(seconds, progress)
    show_tables(tables, json_file)
