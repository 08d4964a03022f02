from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath.options import common_options, scene_options
from hyperswath.options.stim_options import FusionKind, Radius

if TYPE_CHECKING:
    from hyperswath_core.scenes.opening import SceneOptions

# At a lower false-alarm rate, too few targets are found to steer the search.
DEFAULT_TUNING_RATE = 1e-3


@scene_options.reads_scenes("wavelengths")
def tune(
    options: "SceneOptions",
    scenes: common_options.Scenes,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .json file to write; a plot goes beside it.")
    ],
    truth: Annotated[
        list[Path] | None,
        typer.Option(
            "--truth",
            "--points",
            help="A mask or points: one file, or one per scene in order. "
            "Default: implant synthetic targets.",
        ),
    ] = None,
    pseudo_labels: Annotated[
        bool,
        typer.Option("--pseudo-labels", help="Search as the paper does, on its own top 5 %."),
    ] = False,
    fusion: FusionKind = None,
    radius: Radius = None,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(help="The rate to tune at. Default: 1e-3, or the paper's threshold."),
    ] = None,
    search_threshold: Annotated[
        bool, typer.Option("--search-threshold", help="Search the threshold with the weights.")
    ] = False,
    classes: scene_options.Classes = None,
    column: scene_options.Columns = None,
    crs: scene_options.Crs = "",
    seed: common_options.Seed = 0,
    threads: common_options.Threads = None,
) -> None:
    """Search STIM weights for your scenes."""
    from hyperswath.terminal.progress import progress_bar
    from hyperswath.terminal.tables import show_tables
    from hyperswath_core.errors import InputError
    from hyperswath_runtime.stim.fusion import choose_fusion
    from hyperswath_runtime.stim.scorer import Stim
    from hyperswath_train.stim_tuning.tuning import make_cases, read_truth, tune_weights

    if pseudo_labels and fusion == "default":
        raise InputError("--pseudo-labels belongs to the paper's fusion.")
    is_paper, plot = pseudo_labels or fusion == "paper", output.parent / f"{output.stem}.png"
    rate = DEFAULT_TUNING_RATE if false_alarm_rate is None and not is_paper else false_alarm_rate
    start = choose_fusion(None, "paper" if is_paper else None, radius, rate)
    if output.is_dir() or output == plot or (output.exists() and output.suffix.lower() != ".json"):
        raise InputError(f"{output} cannot take the weights; give the name of a .json file.")
    inputs = [path.resolve() for path in (*scenes, *(truth or []))]
    if taken := [path for path in (output, plot) if path.resolve() in inputs]:
        raise InputError(f"{taken[0]} is an input, and would be overwritten; choose another name.")
    if len(set(inputs[: len(scenes)])) < len(scenes):
        raise InputError("A scene is given twice.")
    options.check_for_scenes(len(scenes))
    opened = [scene_options.open_with_progress(path, options) for path in scenes]
    point_options = {"classes": classes or (), "columns": scene_options.roles(column), "crs": crs}
    labels = read_truth(truth, opened, **point_options) if truth else []
    stim = Stim(start, threads=threads)
    with progress_bar("Descriptors") as progress:
        search_cases, held_out_cases = make_cases(
            stim, opened, labels, pseudo_labels, seed, progress
        )
    with progress_bar("Searching") as progress:
        tuning = tune_weights(start, search_cases, held_out_cases, search_threshold, seed, progress)
    tuning.save(output, "pseudo-labels" if pseudo_labels else "truth" if truth else "implants")
    show_tables([tuning.held_out], None)
    if not tuning.recommended:
        print(
            f"The tuned point ({tuning.best}) did worse when held out, so the default weights stay."
        )
    print(f"Wrote {output} ({tuning.chosen}) and {plot}.")
    if (chosen := tuning.chosen).threshold is None:
        weights = ",".join(f"{weight:.3f}" for weight in chosen.weights)
        print(f"The file sets a false-alarm rate of {chosen.false_alarm_rate:.2g}.")
        if not is_paper:
            print(f"For the default threshold, give --weights {weights} --radius {chosen.radius}.")
