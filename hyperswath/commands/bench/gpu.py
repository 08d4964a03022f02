from pathlib import Path
from typing import Annotated

import typer


def gpu(
    bands: Annotated[int, typer.Option(min=1, help="The paper and the targets have 64.")] = 64,
    runs: Annotated[int, typer.Option(min=1, help="Timed runs; a tenth as many warm up.")] = 500,
    json_file: Annotated[Path, typer.Option("--json", help="For the figures.")] = Path("gpu.json"),
) -> None:
    """Pixel and Context Mode on the GPU, beside the paper's Table 6."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_bench.hardware import hardware
    from hyperswath_runtime.backends.gpu.driver import first_gpu

    first_gpu()  # a missing GPU is the news, not a missing torch
    from hyperswath_bench.speed.gpu.report import gpu_speed

    with progress_bar("Timing") as progress:
        tables = gpu_speed(bands, runs, progress)
    show_tables(tables, json_file, hardware())
    print(f"Wrote {json_file}.")
