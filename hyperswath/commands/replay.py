from pathlib import Path
from typing import Annotated

import typer

from hyperswath import scene_options, stream_options


def replay(
    scene: Annotated[Path, typer.Argument(help="A scene or a recording.")],
    to: stream_options.To,
    rate: Annotated[
        float | None,
        typer.Option(min=0.001, help="Lines a second. Default: as fast as they are taken."),
    ] = None,
    saturation: scene_options.Saturation = None,
    scale: scene_options.Scale = None,
    wavelengths: scene_options.Wavelengths = None,
    cut_short: scene_options.CutShort = False,
    keys: stream_options.Keys = None,
    timeout: stream_options.Timeout = 30,
) -> None:
    """Play a file to a runtime, as a camera would."""
    from hyperswath.display import progress_bar
    from hyperswath_runtime.stream.replay import replay as play

    opened = scene_options.open_with_progress(
        scene, saturation=saturation, scale=scale, wavelengths=wavelengths, cut_short=cut_short
    )
    with progress_bar(scene.name) as progress:
        done = play(opened, to, rate, keys, timeout, progress)
    print(
        "{lines_scored} lines scored, {lines_dropped} dropped, {detections} detections.".format_map(
            done
        )
    )
