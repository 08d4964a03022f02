from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath.options import archive_options, common_options, scene_options
from hyperswath.options.stim_options import FusionKind, Radius

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions


@scene_options.reads_scenes()
def stim(
    options: "SceneOptions",
    scenes: archive_options.Scenes,
    output: archive_options.Output,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="A,G,D|NAME|FILE",
            help="The weights of energy, uncertainty and divergence; equal or published, for the "
            "paper's fusion; or a file from `tune`.",
        ),
    ] = None,
    fusion: FusionKind = None,
    radius: Radius = None,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(
            help="False alarms per background pixel. Default: the weights' own rate or threshold, "
            "or else list what is distinct from its surroundings or rare in the scene."
        ),
    ] = None,
    background: Annotated[
        Path | None,
        typer.Option(
            help="Take statistics and threshold from this scene, to make scores comparable."
        ),
    ] = None,
    descriptors: Annotated[
        bool, typer.Option("--descriptors", help="Also write the three descriptors, unscaled.")
    ] = False,
    threads: common_options.Threads = None,
    scheduler: archive_options.Scheduler = None,
) -> None:
    """Find anomalies, with no model and no labels. Several scenes are handled as in `detect`."""
    from hyperswath.terminal.archive_report import run_archive
    from hyperswath_runtime.archive.jobs import StimJob
    from hyperswath_runtime.archive.run import Archive
    from hyperswath_runtime.stim.fusion import choose_fusion

    chosen = choose_fusion(weights, fusion, radius, false_alarm_rate)
    background_options = (
        replace(options, locations=None).for_scene(background) if background else None
    )
    job = StimJob(chosen, descriptors, background, background_options, threads)
    run_archive(
        Archive(job, scenes, options, output),
        scheduler,
        threads,
        lambda found: f" over {found.thresholds[0]:.3g} ({chosen})",
    )
