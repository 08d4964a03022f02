from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hyperswath.options import archive_options, common_options, scene_options

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions


@scene_options.reads_scenes()
def detect(
    options: "SceneOptions",
    model: common_options.ModelFile,
    scenes: archive_options.Scenes,
    output: archive_options.Output,
    mode: Annotated[Literal["pixel", "context"], typer.Option()] = "pixel",
    false_alarm_rate: common_options.FalseAlarmRate = common_options.DEFAULT_FALSE_ALARM_RATE,
    frozen: common_options.Frozen = False,
    backend: common_options.Backend = "auto",
    threads: common_options.Threads = None,
    scheduler: archive_options.Scheduler = None,
) -> None:
    """Score scenes and list their detections. Several get a subfolder each and one merged list."""
    from hyperswath.terminal.archive_report import run_archive
    from hyperswath_core.model.model_file import load_model
    from hyperswath_runtime.adaptation.record import check_rate
    from hyperswath_runtime.archive.jobs import DetectJob
    from hyperswath_runtime.archive.run import Archive

    loaded = load_model(model)
    check_rate(loaded, mode, false_alarm_rate, frozen)
    job = DetectJob(model, loaded.id, mode, false_alarm_rate, backend, frozen)
    run_archive(Archive(job, scenes, options, output), scheduler, threads)
