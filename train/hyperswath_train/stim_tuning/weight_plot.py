"""Plots a weight search: the weights on a triangle, and the Pareto front that they reach."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hyperswath_core.files import atomic_path
from hyperswath_train.stim_tuning.weight_search import Solution

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
NAMES = ("energy", "uncertainty", "divergence")
MARKERS = (("s", "#0077bb"), ("*", "#cc3311"))


def plot_front(path: Path, front: Sequence[Solution], marked: Mapping[str, Solution]) -> None:
    """Save the plot to `path`, with the two `marked` solutions highlighted and named."""
    figure = Figure((11, 4.8), layout="constrained")
    simplex, trade_off = figure.subplots(1, 2)
    simplex.fill(*CORNERS.T, facecolor="#f4f4f4", edgecolor="grey")
    for name, (x, y) in zip(NAMES, CORNERS, strict=True):
        simplex.text(x, y + (0.05 if y else -0.08), name, ha="center")
    simplex.set(title="Weights", aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.12, 1))
    simplex.axis("off")
    trade_off.set(
        title="Pareto front, where searched", xlabel="false-alarm rate", ylabel="sensitivity"
    )

    def coordinates(points: Sequence[Solution]) -> tuple[np.ndarray, np.ndarray]:
        rates = [(point.false_alarm_rate, point.sensitivity) for point in points]
        return (np.array([point.weights for point in points]) @ CORNERS).T, np.transpose(rates)

    for axes, (x, y) in zip((simplex, trade_off), coordinates(front), strict=True):
        dots = axes.scatter(x, y, 30, [point.utility_spread for point in front])
    for (name, point), (marker, colour) in zip(marked.items(), MARKERS, strict=True):
        for axes, (x, y) in zip((simplex, trade_off), coordinates([point]), strict=True):
            axes.scatter(x, y, 240, "none", marker=marker, edgecolors=colour, lw=1.5, label=name)
    trade_off.locator_params("x", nbins=5)
    simplex.legend(loc="upper left", frameon=False, labelspacing=1)
    figure.colorbar(dots, label="spread of utility")
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=110)
