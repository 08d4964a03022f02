from pathlib import Path
from typing import Annotated, Literal

import typer

from hyperswath import options, scene_options

Radius = Annotated[int | None, typer.Option(help="Of the window, from 1 to 5. Default: 3.")]
FusionKind = Annotated[
    Literal["default", "paper"] | None,
    typer.Option(help="paper: the published energy, min-max scaling and a threshold of 0.5."),
]


def stim(
    scenes: options.Scenes,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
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
    dark: options.Dark = None,
    white: options.White = None,
    saturation: scene_options.Saturation = None,
    scale: scene_options.Scale = None,
    wavelengths: scene_options.Wavelengths = None,
    locations: scene_options.Locations = None,
    cut_short: scene_options.CutShort = False,
) -> None:
    """Find anomalies, with no model and no labels. Several scenes get a subfolder each."""
    from hyperswath.display import progress_bar
    from hyperswath_runtime.stim.fusion import choose_fusion
    from hyperswath_runtime.stim.scene_results import check_background, stim_scene
    from hyperswath_runtime.stim.scorer import Stim

    chosen, baseline = choose_fusion(weights, fusion, radius, false_alarm_rate), None
    scene_options.check_locations(locations, scenes)
    stored = {"saturation": saturation, "scale": scale, "wavelengths": wavelengths}
    if background:
        usual = scene_options.open_with_progress(background, dark, white, **stored)
        scorer = Stim(chosen, usual.calibration, usual.bands, threads, descriptors)
        with progress_bar(background.name) as progress:
            baseline, _ = scorer.survey(usual.cube, progress=progress)
    for path, folder in zip(scenes, scene_options.result_folders(scenes, output), strict=True):
        scene = scene_options.open_with_progress(
            path, dark, white, locations=locations, cut_short=cut_short, **stored
        )
        if baseline:
            check_background(scene, usual, baseline)
        scorer = Stim(chosen, scene.calibration, scene.bands, threads, descriptors)
        with progress_bar(path.name) as progress:
            found, threshold = stim_scene(scorer, scene, folder, baseline, progress)
        print(f"{path}: {len(found)} detections over {threshold:.3g} ({chosen}), in {folder}.")
