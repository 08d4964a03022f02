from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hyperswath import archive_command, options, scene_options

if TYPE_CHECKING:
    from hyperswath_core.open_scene import Reading

Radius = Annotated[int | None, typer.Option(help="Of the window, from 1 to 5. Default: 3.")]
FusionKind = Annotated[
    Literal["default", "paper"] | None,
    typer.Option(help="paper: the published energy, min-max scaling and a threshold of 0.5."),
]


@scene_options.reads_scenes()
def stim(
    reading: "Reading",
    scenes: archive_command.Scenes,
    output: archive_command.Output,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="A,G,D|NAME|FILE",
            help="Of energy, uncertainty and divergence; equal or published, for the paper's "
            "fusion; or a file from `tune`.",
        ),
    ] = None,
    fusion: FusionKind = None,
    radius: Radius = None,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(help="Per background pixel. Default: 1e-4, or what the weights come with."),
    ] = None,
    background: Annotated[
        Path | None,
        typer.Option(help="Take statistics and threshold from this scene, so that scores compare."),
    ] = None,
    descriptors: Annotated[
        bool, typer.Option("--descriptors", help="Also write the three descriptors, unscaled.")
    ] = False,
    threads: options.Threads = None,
    scheduler: archive_command.Scheduler = None,
) -> None:
    """Find anomalies, with no model and no labels. Several scenes are taken as by `detect`."""
    from hyperswath_runtime.archive.jobs import StimJob
    from hyperswath_runtime.archive.run import Archive
    from hyperswath_runtime.stim.fusion import choose_fusion

    chosen = choose_fusion(weights, fusion, radius, false_alarm_rate)
    usual = replace(reading, locations=None).for_scene(background) if background else None
    job = StimJob(chosen, descriptors, background, usual, threads)
    archive_command.run_archive(
        Archive(job, scenes, reading, output),
        scheduler,
        threads,
        lambda found: f" over {found.thresholds[0]:.3g} ({chosen})",
    )
