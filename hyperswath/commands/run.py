from pathlib import Path
from typing import Annotated

import typer

from hyperswath.options import common_options, scene_options, stream_options


def run(
    model: common_options.ModelFile,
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
    false_alarm_rate: common_options.FalseAlarmRate = common_options.DEFAULT_FALSE_ALARM_RATE,
    frozen: common_options.Frozen = False,
    backend: common_options.Backend = "auto",
    threads: common_options.Threads = None,
    dark: common_options.Dark = None,
    white: common_options.White = None,
    saturation: scene_options.Saturation = None,
    keys: stream_options.Keys = None,
) -> None:
    """Score a camera's lines as they arrive, and publish scores and detections."""
    import signal

    from hyperswath_core.errors import HyperswathError
    from hyperswath_core.model.model_file import load_model
    from hyperswath_core.scenes.references import ReferenceFile
    from hyperswath_core.sensor.calibration import Calibration
    from hyperswath_runtime.stream.engine.options import RunOptions
    from hyperswath_runtime.stream.engine.runtime import Runtime
    from hyperswath_runtime.stream.engine.setup import ScoringSetup
    from hyperswath_runtime.stream.protocol.transport import Transport

    references = [ReferenceFile(path) if path else None for path in (dark, white)]
    loaded = load_model(model)
    means = [file.mean() if file else None for file in references]
    Calibration(means[0], means[1], saturation=saturation)  # refuses references that do not pair up
    setup = ScoringSetup(
        *(loaded, false_alarm_rate, references[0], references[1], saturation, backend, threads),
        frozen=frozen,
        dark_alone=bool(dark and not white),
    )
    with Transport(keys) as transport:
        runtime = Runtime(setup, RunOptions(source, output, lossless, once, folder, raw), transport)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: runtime.stop())
        summary = runtime.run()
    print(
        "{lines_scored} lines scored, {lines_dropped} dropped, {detections} detections, "
        "{malformed_messages} malformed messages.".format_map(summary)
    )
    if summary["problems"]:
        raise HyperswathError(" ".join(summary["problems"]))
