"""The pictures of an evaluation, with one row of panels for each class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from hyperswath_core.files import atomic_path
from hyperswath_train.evaluation.comparison import MODES, ClassResult
from hyperswath_train.evaluation.metrics import LOW_RATE, false_alarm_rates

MAPS = (*MODES.values(), "MI-ACE")
MAP_SIDE = 800
ROW_INCHES = 4.5


def save_plots(results: Sequence[ClassResult], folder: Path) -> None:
    """Write roc.png, separability.png and map.png to the folder."""
    for name, draw, panels in (
        ("roc", _roc, 2),
        ("separability", _boxes, 1),
        ("map", _maps, len(MAPS)),
    ):
        figure = Figure((12, ROW_INCHES * len(results)))
        rows = figure.subfigures(len(results), squeeze=False)[:, 0]
        # Fixed margins, since matplotlib's own layout takes longer than all the scoring.
        margins = {"left": 0.06, "right": 0.98, "bottom": 0.11, "top": 0.87, "wspace": 0.22}
        for result, row in zip(results, rows, strict=True):
            row.suptitle(result.name, parse_math=False)
            draw(result, list(row.subplots(1, panels, squeeze=False, gridspec_kw=margins)[0]))
        with atomic_path(folder / f"{name}.png") as scratch:
            figure.savefig(scratch, dpi=110)


def _roc(result: ClassResult, panels: list[Axes]) -> None:
    for name, scores in result.scores.items():
        best, pixels, background = result.truth.split(scores)
        style: dict[str, Any] = {"label": name, "linewidth": 2.5 if name in MODES.values() else 1.1}
        rates = np.sort(false_alarm_rates(pixels, background))
        panels[0].step(
            [0, *rates, 1], np.r_[np.linspace(0, 1, len(rates) + 1), 1], where="post", **style
        )
        alarms = np.sort(false_alarm_rates(best, background)) * len(background)
        panels[1].step(
            [0, *alarms, len(background)], [*range(len(best) + 1), len(best)], where="post", **style
        )
    panels[0].set(
        xlim=(0, LOW_RATE),
        ylim=(0, 1.02),
        xlabel="false-alarm rate",
        ylabel="share of target pixels found",
    )
    panels[1].set_xscale("symlog", linthresh=1)
    panels[1].set(xlim=(0, len(background)), xlabel="false alarms (pixels)", ylabel="targets found")
    panels[1].legend(loc="lower right")


def _boxes(result: ClassResult, panels: list[Axes]) -> None:
    """Draw box plots of each detector's background and target scores: range, quartiles, median."""
    quantiles = []
    for scores in result.scores.values():
        low, high = np.nanmin(scores), np.nanmax(scores)
        _, pixels, background = result.truth.split(scores)
        levels = [np.quantile(x.clip(low), np.linspace(0, 1, 5)) for x in (background, pixels)]
        quantiles.append((np.array(levels) - low) / (high - low or 1))
    panel, kinds = panels[0], ((-0.17, "lightsteelblue", "background"), (0.17, "tomato", "target"))
    for (shift, colour, label), box in zip(kinds, np.transpose(quantiles, (1, 2, 0)), strict=True):
        positions, (least, lower, median, upper, most) = np.arange(len(quantiles)) + shift, box
        panel.vlines(positions, least, most, "black", linewidth=1, zorder=0)
        panel.bar(
            positions, upper - lower, 0.28, lower, color=colour, edgecolor="black", label=label
        )
        panel.hlines(median, positions - 0.14, positions + 0.14, "black")
    panel.set_xticks(range(len(result.scores)), list(result.scores))
    panel.set(ylabel="score, scaled to its range over the scene", ylim=(-0.03, 1.03))
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


def _maps(result: ClassResult, panels: list[Axes]) -> None:
    truth = result.truth
    lines, samples = shape = truth.background.shape
    step = -(-max(shape) // MAP_SIDE)
    middles = np.add.reduceat(np.unravel_index(truth.pixels, shape), truth.starts, 1) / truth.sizes
    for name, panel in zip(MAPS, panels, strict=True):
        scores = result.scores[name]
        floor = np.nanmedian(scores)
        thinned = ndimage.maximum_filter(np.nan_to_num(scores, nan=floor), step)[::step, ::step]
        extent = (-0.5, samples - 0.5, lines - 0.5, -0.5)
        panel.imshow(thinned, "magma", vmin=floor, extent=extent, interpolation="nearest")
        panel.scatter(middles[1], middles[0], 300, "none", edgecolors="cyan", linewidths=0.8)
        panel.set(title=f"{name}; true targets ringed", xlabel="sample", ylabel="line")
