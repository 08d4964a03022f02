from pathlib import Path
from typing import Annotated, Literal

import typer

from hyperswath.options import stream_options


def control(
    to: stream_options.To,
    model: Annotated[Path | None, typer.Option(help="Swap to this model.")] = None,
    false_alarm_rate: Annotated[
        float | None, typer.Option(help="Set the threshold by this rate.")
    ] = None,
    take: Annotated[
        Literal["dark", "white"] | None,
        typer.Option(help="Average the next lines into this reference."),
    ] = None,
    lines: Annotated[
        int, typer.Option(min=1, max=4096, help="How many lines --take averages.")
    ] = 100,
    keys: stream_options.Keys = None,
    timeout: stream_options.Timeout = 60,
) -> None:
    """Change a running runtime, and print its status as JSON."""
    import json

    from hyperswath_runtime.stream.client.control import command
    from hyperswath_runtime.stream.protocol import wire

    if model:
        command(to, wire.Model(), model.read_bytes(), keys, timeout)
    if false_alarm_rate is not None:
        command(to, wire.Rate(false_alarm_rate), None, keys, timeout)
    if take:
        command(to, wire.Reference(take, lines), None, keys, timeout)
    print(json.dumps(command(to, wire.Status(), None, keys, timeout), indent=1))
