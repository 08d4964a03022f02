"""The pictures of an evaluation, with one row of panels for each class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from hyperswath_bench.evaluation import MODES, Outcome
from hyperswath_bench.metrics import LOW_RATE, false_alarm_rates
from hyperswath_core.files import atomic_path

MAPS = (*MODES.values(), "MI-ACE")
MAP_SIDE = 800


def save_plots(outcomes: Sequence[Outcome], folder: Path) -> None:
    for name, draw, panels in (
        ("roc", _roc, 2),
        ("separability", _boxes, 1),
        ("map", _maps, len(MAPS)),
    ):
        figure = Figure((12, 4.5 * len(outcomes)), layout="constrained")
        rows = figure.subfigures(len(outcomes), squeeze=False)[:, 0]
        for outcome, row in zip(outcomes, rows, strict=True):
            row.suptitle(outcome.name, parse_math=False)
            draw(outcome, list(row.subplots(1, panels, squeeze=False)[0]))
        with atomic_path(folder / f"{name}.png") as scratch:
            figure.savefig(scratch, dpi=110)


def _roc(outcome: Outcome, panels: list[Axes]) -> None:
    for name, scores in outcome.scores.items():
        best, pixels, background = outcome.truth.split(scores)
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
    panels[1].legend()


def _boxes(outcome: Outcome, panels: list[Axes]) -> None:
    for at, scores in enumerate(outcome.scores.values()):
        low, high = np.nanmin(scores), np.nanmax(scores)
        _, pixels, background = outcome.truth.split(scores)
        for values, shift, colour, label in (
            (background, -0.17, "lightsteelblue", "background"),
            (pixels, 0.17, "tomato", "target"),
        ):
            panels[0].boxplot(
                (values.clip(low) - low) / (high - low or 1),
                positions=[at + shift],
                widths=0.28,
                whis=(0, 100),
                patch_artist=True,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
                label=None if at else label,
            )
    panels[0].set_xticks(range(len(outcome.scores)), list(outcome.scores))
    panels[0].set(ylabel="score, scaled to its range over the scene")
    panels[0].legend()


def _maps(outcome: Outcome, panels: list[Axes]) -> None:
    lines, samples = shape = outcome.truth.background.shape
    step = -(-max(shape) // MAP_SIDE)
    middles = np.array([np.mean(np.unravel_index(own, shape), 1) for own in outcome.truth.targets])
    for name, panel in zip(MAPS, panels, strict=True):
        scores = outcome.scores[name]
        floor = np.nanmedian(scores)
        thinned = ndimage.maximum_filter(np.nan_to_num(scores, nan=floor), step)[::step, ::step]
        extent = (-0.5, samples - 0.5, lines - 0.5, -0.5)
        panel.imshow(thinned, "magma", vmin=floor, extent=extent, interpolation="nearest")
        panel.scatter(middles[:, 1], middles[:, 0], 300, "none", edgecolors="cyan", linewidths=0.8)
        panel.set(title=f"{name}; true targets ringed", xlabel="sample", ylabel="line")
