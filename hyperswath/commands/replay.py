from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath.options import scene_options, stream_options

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions


@scene_options.reads_scenes("dark", "white", "locations")
def replay(
    options: "SceneOptions",
    scene: Annotated[Path, typer.Argument(help="A scene or a recording.")],
    to: stream_options.To,
    rate: Annotated[
        float | None,
        typer.Option(min=0.001, help="Lines a second. Default: as fast as they are taken."),
    ] = None,
    keys: stream_options.Keys = None,
    timeout: stream_options.Timeout = 30,
) -> None:
    """Play a file to a runtime, as a camera would."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath_runtime.stream.client.replay import replay as play

    opened = scene_options.open_with_progress(scene, options)
    with progress_bar(scene.name) as progress:
        done = play(opened, to, rate, keys, timeout, progress)
    print(
        "{lines_scored} lines scored, {lines_dropped} dropped, {detections} detections.".format_map(
            done
        )
    )
