"""Sending a scene file to a runtime, as a camera would."""

import time
from itertools import islice
from pathlib import Path

from hyperswath_core.arrays import spans
from hyperswath_core.geo.grid import MapGrid
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.envi import DATA_TYPES
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.backends.base import BATCH_PIXELS
from hyperswath_runtime.stream.client.sender import Sender
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import StreamError
from hyperswath_runtime.stream.recording.reader import recorded_start, recorded_times_and_fixes

MESSAGES_PER_S = 1000  # at a higher line rate, each message carries several lines


def replay(
    scene: Scene,
    endpoint: str,
    lines_per_s: float | None = None,
    keys: Path | None = None,
    timeout_s: float = 30.0,
    progress: Progress = no_progress,
) -> wire.Header:
    """Stream the scene to `endpoint`, and return the runtime's `done` reply.

    Without `lines_per_s`, lines are sent as fast as the runtime accepts them. A recording is played
    with its own times, navigation, field of view and saturation level.
    """
    recorded = recorded_start(scene.path)
    times_and_fixes = recorded and recorded_times_and_fixes(scene.path, recorded.line)
    cube, grid, calibration = scene.cube, scene.grid, scene.calibration
    lines, samples, bands = cube.shape
    dtype = cube.dtype.str if cube.dtype.str[1:] in DATA_TYPES else "<f4"
    layout: wire.Layout = "bip" if abs(cube.strides[2]) < abs(cube.strides[1]) else "bil"
    lines_per_message = (
        BATCH_PIXELS / samples if lines_per_s is None else lines_per_s / MESSAGES_PER_S
    )
    on_map = isinstance(grid, MapGrid) and {
        "crs": grid.crs,
        "transform": grid.transform,
        "envi": grid.envi_fields,
    }
    with Sender(
        *(endpoint, samples, bands, dtype, layout),
        wait=lines_per_s is None,
        timeout_s=timeout_s,
        keys=keys,
        **vars(scene.bands),
        scale=calibration.scale,
        ignore=calibration.ignore,
        # The first release's recordings have the saturation level only in `start.json`.
        saturation=calibration.saturation or (recorded and recorded.saturation),
        fov_deg=recorded and recorded.fov_deg,
        map=on_map or None,
    ) as sender:
        sender.wait_until_ready()
        began = time.monotonic()
        for span in spans(lines, int(min(max(1, lines_per_message), wire.MAX_LINES))):
            if lines_per_s:
                time.sleep(max(0.0, began + span.stop / lines_per_s - time.monotonic()))
            part = cube[span].astype(dtype, copy=False)
            times, nav = (
                zip(*islice(times_and_fixes, len(part)), strict=True)
                if times_and_fixes
                else (None, None)
            )
            sender.send(part, times, nav, copy=False)
            progress(span.stop, lines)
        done = sender.close()
    if sender.lossless and done["lines_scored"] != lines:
        raise StreamError(
            f"The lossless runtime scored only {done['lines_scored']} of {lines} lines."
        )
    return done
