from pathlib import Path
from typing import Annotated

import typer


def gpu(
    bands: Annotated[int, typer.Option(min=1, help="The paper and the speed targets use 64.")] = 64,
    runs: Annotated[int, typer.Option(min=1, help="Timed runs; a tenth as many warm up.")] = 500,
    json_file: Annotated[Path, typer.Option("--json", help="Write the figures here.")] = Path(
        "gpu.json"
    ),
) -> None:
    """Time the default model on the GPU, against the copy alone and the paper's Table 6."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_runtime.backends.gpu.driver import first_gpu

    first_gpu()  # report a missing GPU before the next import can report a missing torch
    from hyperswath_bench.speed.gpu.report import gpu_speed

    with progress_bar("Timing") as progress:
        tables = gpu_speed(bands, runs, progress)
    show_tables(tables, json_file, hardware())
    print(f"Wrote {json_file}.")
