from typing import Annotated, Literal

import typer

from hyperswath import archive_command, options, scene_options


def detect(
    model: options.ModelFile,
    scenes: archive_command.Scenes,
    output: archive_command.Output,
    mode: Annotated[Literal["pixel", "context"], typer.Option()] = "pixel",
    false_alarm_rate: options.FalseAlarmRate = options.DEFAULT_FALSE_ALARM_RATE,
    backend: options.Backend = "auto",
    threads: options.Threads = None,
    scheduler: archive_command.Scheduler = None,
    dark: options.Dark = None,
    white: options.White = None,
    saturation: scene_options.Saturation = None,
    scale: scene_options.Scale = None,
    wavelengths: scene_options.Wavelengths = None,
    locations: scene_options.Locations = None,
    cut_short: scene_options.CutShort = False,
) -> None:
    """Score scenes and list their detections. Several get a subfolder each and one merged list."""
    from hyperswath_core.model_file import load_model
    from hyperswath_core.open_scene import Reading
    from hyperswath_runtime.archive.jobs import DetectJob
    from hyperswath_runtime.archive.run import Archive

    reading = Reading(dark, white, saturation, scale, wavelengths, locations, cut_short)
    loaded = load_model(model)
    loaded.thresholds[mode].at(false_alarm_rate)
    loaded.thresholds[mode].tell_if_extrapolated(false_alarm_rate)
    job = DetectJob(model, loaded.id, loaded.classes, mode, false_alarm_rate, backend)
    archive_command.run_archive(Archive(job, scenes, reading, output), scheduler, threads)
