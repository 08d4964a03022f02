from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options, stream_options
from hyperswath.options.stim_options import Radius

NICENESS = 10


def serve(
    model: common_options.ModelFile,
    stream: Annotated[
        str | None, typer.Option(help="The runtime's --output. Default: uploaded tiles only.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes a free port.")] = 8000,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs a token.")
    ] = "127.0.0.1",
    token_file: Annotated[
        Path | None,
        typer.Option(help="A file that holds the token. Default: HYPERSWATH_TOKEN, if it is set."),
    ] = None,
    buffer_mb: Annotated[
        int, typer.Option(min=1, help="MiB for the latest lines and their scores.")
    ] = 512,
    threads: Annotated[int, typer.Option(min=1, max=256, help="Threads that score a request.")] = 1,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Search new lines for anomalies with STIM.")
    ] = False,
    weights: Annotated[str | None, typer.Option(help="STIM's weights, as for `stim`.")] = None,
    radius: Radius = None,
    control: Annotated[
        str | None, typer.Option(help="The runtime's --input. Default: the one that it names.")
    ] = None,
    keys: stream_options.Keys = None,
    frozen: Annotated[
        bool, typer.Option("--frozen", help="Do not adapt to uploaded tiles.")
    ] = False,
) -> None:
    """Serve Context Mode and STIM over HTTP, and the live page, beside a runtime."""
    import os
    from contextlib import suppress

    # Set these before NumPy loads. Otherwise it would start a thread per core, and those threads
    # would keep the old priority.
    os.nice(NICENESS)
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    with suppress(OSError):  # if memory runs out, Linux should kill this process, not the runtime
        Path("/proc/self/oom_score_adj").write_text("1000")

    from hyperswath_core.model.model_file import load_model
    from hyperswath_runtime.stim.fusion import choose_fusion
    from hyperswath_service.http.server import serve as listen
    from hyperswath_service.service import ServiceSettings

    token = os.environ.get("HYPERSWATH_TOKEN") or None
    if token_file:
        token = token_file.read_text("utf-8-sig", errors="replace")
    settings = ServiceSettings(
        *(stream, control, keys, buffer_mb << 20, threads),
        *(choose_fusion(weights, radius=radius), sweep, common_options.DEFAULT_FALSE_ALARM_RATE),
        frozen=frozen,
    )
    listen(load_model(model), settings, host, port, token and token.strip())
