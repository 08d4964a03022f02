from pathlib import Path
from typing import Annotated

import typer

from hyperswath import options


def files(
    gigabytes: Annotated[float, typer.Option(min=0.01, help="The larger flight line's size.")] = 10,
    bands: Annotated[int, typer.Option(min=8)] = 224,
    folder: Annotated[
        Path | None, typer.Option(help="Where to write it. Default: the temporary folder.")
    ] = None,
    json_file: options.JsonFile = None,
) -> None:
    """Time and memory of info, train and detect on a large file. Linux only."""
    from hyperswath.display import progress_bar, show_tables
    from hyperswath_bench.file_speed import file_speed

    with progress_bar("Timing") as progress:
        tables = file_speed(gigabytes, bands, folder, progress)
    show_tables(tables, json_file)
