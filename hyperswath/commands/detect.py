from pathlib import Path
from typing import Annotated, Literal

import typer

from hyperswath import options, scene_options


def detect(
    model: options.ModelFile,
    scenes: options.Scenes,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    mode: Annotated[Literal["pixel", "context"], typer.Option()] = "pixel",
    false_alarm_rate: options.FalseAlarmRate = options.DEFAULT_FALSE_ALARM_RATE,
    backend: options.Backend = "auto",
    threads: options.Threads = None,
    dark: options.Dark = None,
    white: options.White = None,
    saturation: scene_options.Saturation = None,
    scale: scene_options.Scale = None,
    wavelengths: scene_options.Wavelengths = None,
    locations: scene_options.Locations = None,
    cut_short: scene_options.CutShort = False,
) -> None:
    """Score scenes and list their detections. Several scenes get a subfolder each."""
    from hyperswath.display import progress_bar
    from hyperswath_core.errors import InputError
    from hyperswath_core.model_file import load_model
    from hyperswath_runtime.detect import detect_scene
    from hyperswath_runtime.detector import Detector

    loaded = load_model(model)
    thresholds = loaded.thresholds[mode].at(false_alarm_rate)
    loaded.thresholds[mode].tell_if_extrapolated(false_alarm_rate)
    scene_options.check_locations(locations, scenes)
    stored = {"saturation": saturation, "scale": scale, "wavelengths": wavelengths}
    for path, folder in zip(scenes, scene_options.result_folders(scenes, output), strict=True):
        scene = scene_options.open_with_progress(
            path, dark, white, locations=locations, cut_short=cut_short, **stored
        )
        try:
            detector = Detector(loaded, scene.calibration, backend, threads, scene.bands)
            detector.check_level(scene.cube)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        with progress_bar(path.name) as progress:
            found = detect_scene(detector, scene, folder, mode, thresholds, progress)
        print(f"{path}: {len(found)} detections, in {folder}.")
