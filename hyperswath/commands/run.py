from pathlib import Path
from typing import Annotated

import typer

from hyperswath import options, scene_options, stream_options


def run(
    model: options.ModelFile,
    source: Annotated[
        str,
        typer.Option("--input", help="Where the camera connects: ipc://PATH or tcp://HOST:PORT."),
    ],
    output: Annotated[str | None, typer.Option(help="Where subscribers connect.")] = None,
    lossless: Annotated[
        bool, typer.Option("--lossless", help="Hold the sender back rather than drop lines.")
    ] = False,
    once: Annotated[bool, typer.Option("--once", help="Exit when the first stream ends.")] = False,
    folder: Annotated[
        Path | None, typer.Option("--record", "-o", help="Record into this folder.")
    ] = None,
    raw: Annotated[bool, typer.Option(help="Whether the recording has the raw lines.")] = True,
    false_alarm_rate: options.FalseAlarmRate = options.DEFAULT_FALSE_ALARM_RATE,
    backend: options.Backend = "auto",
    threads: options.Threads = None,
    dark: options.Dark = None,
    white: options.White = None,
    saturation: scene_options.Saturation = None,
    keys: stream_options.Keys = None,
) -> None:
    """Score a camera's lines as they arrive, and publish scores and detections."""
    import signal

    from hyperswath_core.calibration import Calibration
    from hyperswath_core.errors import HyperswathError
    from hyperswath_core.model_file import load_model
    from hyperswath_core.open_scene import read_reference
    from hyperswath_runtime.stream.runtime import Runtime
    from hyperswath_runtime.stream.setup import Options, Setup
    from hyperswath_runtime.stream.transport import Transport

    low, high = (read_reference(path) if path else None for path in (dark, white))
    loaded = load_model(model)
    Calibration(low, high, saturation=saturation)  # refuses references that do not pair up
    setup = Setup(loaded, false_alarm_rate, low, high, saturation, backend, threads)
    with Transport(keys) as transport:
        runtime = Runtime(setup, Options(source, output, lossless, once, folder, raw), transport)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: runtime.stop())
        summary = runtime.run()
    print(
        "{lines_scored} lines scored, {lines_dropped} dropped, {detections} detections, "
        "{malformed_messages} malformed messages.".format_map(summary)
    )
    if summary["problems"]:
        raise HyperswathError(" ".join(summary["problems"]))
