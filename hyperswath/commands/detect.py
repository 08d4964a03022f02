from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hyperswath import archive_command, options, scene_options

if TYPE_CHECKING:
    from hyperswath_core.open_scene import Reading


@scene_options.reads_scenes()
def detect(
    reading: "Reading",
    model: options.ModelFile,
    scenes: archive_command.Scenes,
    output: archive_command.Output,
    mode: Annotated[Literal["pixel", "context"], typer.Option()] = "pixel",
    false_alarm_rate: options.FalseAlarmRate = options.DEFAULT_FALSE_ALARM_RATE,
    backend: options.Backend = "auto",
    threads: options.Threads = None,
    scheduler: archive_command.Scheduler = None,
) -> None:
    """Score scenes and list their detections. Several get a subfolder each and one merged list."""
    from hyperswath_core.model_file import load_model
    from hyperswath_runtime.archive.jobs import DetectJob
    from hyperswath_runtime.archive.run import Archive

    loaded = load_model(model)
    loaded.thresholds[mode].at(false_alarm_rate)
    loaded.thresholds[mode].tell_if_extrapolated(false_alarm_rate)
    job = DetectJob(model, loaded.id, loaded.classes, mode, false_alarm_rate, backend)
    archive_command.run_archive(Archive(job, scenes, reading, output), scheduler, threads)
