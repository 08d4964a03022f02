from pathlib import Path
from typing import Annotated, Literal

import typer

from hyperswath import options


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
) -> None:
    """Score scenes and list their detections. Several scenes get a subfolder each."""
    from hyperswath.display import progress_bar
    from hyperswath_core.errors import InputError
    from hyperswath_core.model_file import load_model
    from hyperswath_core.open_scene import open_scene
    from hyperswath_runtime.detect import detect_scene
    from hyperswath_runtime.detector import Detector

    loaded = load_model(model)
    thresholds = loaded.thresholds[mode].at(false_alarm_rate)
    folders = [output / path.stem for path in scenes] if len(scenes) > 1 else [output]
    if len(set(folders)) < len(folders):
        raise InputError("Two scenes have the same name, so their results would share a folder.")
    for path, folder in zip(scenes, folders, strict=True):
        scene = open_scene(path, dark, white)
        detector = Detector(loaded, scene.calibration, backend, threads)
        with progress_bar(path.name) as progress:
            found = detect_scene(detector, scene, folder, mode, thresholds, progress)
        print(f"{path}: {len(found)} detections, in {folder}.")
