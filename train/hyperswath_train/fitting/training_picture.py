"""Draws what a model learned: its targets' spectra, and the pixel it picked at each point."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hyperswath_core.arrays import Array
from hyperswath_core.files import atomic_path
from hyperswath_core.model.model import Model, TargetPick
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.windows import windows
from hyperswath_runtime.detections.quicklook import colour_bands, stretch

# A chip is a small image of the scene that extends REACH pixels to each side of a picked pixel.
COLUMNS, MOST_CHIPS, REACH = 8, 24, 6


def save_training_picture(model: Model, scenes: Sequence[Scene], path: Path) -> None:
    """Save the spectra above a grid of chips, in which the doubtful points come first."""
    picks = sorted(model.picks, key=lambda pick: not pick["doubt"])[:MOST_CHIPS]
    rows = -(-len(picks) // COLUMNS)
    height = 4.2 + 1.65 * rows
    figure = Figure((12, height))
    _spectra(model, figure.add_axes((0.07, 1 - 3.3 / height, 0.9, 3.1 / height)))
    figure.text(
        0.02,
        1 - 4.05 / height,
        "+ the point given     □ the pixel taken as the target     red: in doubt" * bool(picks),
    )
    shown = {pick["scene"]: scenes[pick["scene"]] for pick in picks}
    colours = {k: colour_bands(s.bands, np.flatnonzero(s.usable_bands())) for k, s in shown.items()}
    for index, pick in enumerate(picks):
        row, column = divmod(index, COLUMNS)
        box = 0.02 + 0.122 * column, (0.1 + 1.65 * (rows - 1 - row)) / height, 0.11, 1.3 / height
        _chip(pick, scenes[pick["scene"]], colours[pick["scene"]], figure.add_axes(box))
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=90)


def _spectra(model: Model, panel: Axes) -> None:
    student, centres = model.student, model.bands.wavelength_nm
    along = np.arange(student.bands) if centres is None else centres
    values = np.full((2 + len(model.classes), student.bands), np.nan)
    values[:, student.used] = [student.mean, model.spread, *model.targets]
    mean, spread, *targets = values
    handles = [panel.fill_between(along, mean - spread, mean + spread, color="0.85")]
    panel.plot(along, mean, color="0.5", linewidth=1)
    lines = [panel.plot(along, target)[0] for target in targets]
    legend = panel.legend([*handles, *lines], ["background, ± 1 deviation", *model.classes])
    for text in legend.get_texts():
        text.set_parse_math(False)
    panel.set(
        xlabel="band" if centres is None else "wavelength (nm)", ylabel="mean of the picked pixels"
    )


def _chip(pick: TargetPick, scene: Scene, bands: Array, panel: Axes) -> None:
    (line, sample), side = pick["pixel"], 2 * REACH + 1
    chip = windows(
        scene.cube, np.array([pick["pixel"]]) - REACH, (side, side), scene.calibration, bands
    )[0]
    valid, planes = np.isfinite(chip[..., 0]), np.moveaxis(np.nan_to_num(chip), -1, 0)
    panel.imshow(np.dstack([stretch(plane, valid, 0, 100) for plane in planes]))
    panel.plot(
        pick["point"][1] - sample + REACH,
        pick["point"][0] - line + REACH,
        "+",
        color="cyan",
        markersize=8,
    )
    panel.plot(REACH, REACH, "s", color="yellow", fillstyle="none", markersize=10)
    panel.set(xlim=(-0.5, side - 0.5), ylim=(side - 0.5, -0.5))
    title = f"{pick['label']:.14} {line}, {sample}"
    panel.set_title(title, fontsize=8, color="red" if pick["doubt"] else "black", parse_math=False)
    panel.set_axis_off()
