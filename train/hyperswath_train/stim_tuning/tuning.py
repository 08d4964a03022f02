"""Tunes STIM: labels the scenes, searches for weights on some, and checks them on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point, read_points
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.table import Table
from hyperswath_runtime.stim.baseline import fit_tail
from hyperswath_runtime.stim.fusion import RARE_RATE, Fusion, save_fusion
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_train.evaluation.metrics import auc, nauc
from hyperswath_train.stim_tuning.labels import (
    LabelledScene,
    label_from_implants,
    label_from_pseudo_labels,
    label_from_truth,
    scaled_descriptors,
)
from hyperswath_train.stim_tuning.weight_plot import plot_front
from hyperswath_train.stim_tuning.weight_search import (
    OperatingPoint,
    SearchResult,
    Solution,
    TuningCase,
    measure,
    search_weights,
)

PARTS = 3  # one part in this many is held out
LOG_RATES = (-6.0, -1.0)  # the range of log10 false-alarm rates that the search tries


@dataclass(frozen=True)
class TuningResult:
    """The starting and the best settings, and how they compare on the held-out cases."""

    start: Fusion
    best: Fusion
    search: SearchResult
    at_start: Solution  # how the starting settings do on the searched cases
    held_out: Table
    recommended: bool  # whether `best` did at least as well as `start` on the held-out cases

    @property
    def chosen(self) -> Fusion:
        return self.best if self.recommended else self.start

    def save(self, path: Path, labels: str) -> None:
        """Write the weights file, and its plot as a PNG file of the same name."""
        front = self.search.front
        plot_front(path.with_suffix(".png"), front, {"default": self.at_start, "tuned": front[0]})
        save_fusion(
            path,
            self.chosen,
            tuned_is_recommended=self.recommended,
            tuned=self.best,
            labels=labels,
            held_out=self.held_out.rows,
            front=[
                {
                    "fusion": _fusion_at(self.start, point),
                    "sensitivity": point.sensitivity,
                    "false_alarm_rate": point.false_alarm_rate,
                    "utility": point.utility,
                    "utility_spread": point.utility_spread,
                }
                for point in front
            ],
            hypervolumes=self.search.hypervolumes,
        )


def read_truth(files: Sequence[Path], scenes: Sequence[Scene], **options: Any) -> list[list[Point]]:
    """Read each scene's labels, from one file per scene or from one file for all."""
    if len(files) == len(scenes):
        return [
            read_points(file, [scene], **options) for file, scene in zip(files, scenes, strict=True)
        ]
    if len(files) > 1:
        raise InputError(
            f"Give one label file, or one for each of {len(scenes)} scenes, not {len(files)}."
        )
    points = read_points(files[0], scenes, **options)
    found = [[point for point in points if point.scene == str(scene.path)] for scene in scenes]
    if [] in found:
        raise InputError(f"{files[0]} has no label in {scenes[found.index([])].path}.")
    return found


def make_cases(
    stim: Stim,
    scenes: Sequence[Scene],
    truth: Sequence[Sequence[Point]] = (),
    pseudo_labels: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
) -> tuple[list[TuningCase], list[TuningCase]]:
    """Return the cases to search on and the cases to hold out.

    The last third of the scenes is held out or, with fewer than three scenes, the last part of
    each. Pseudo-labels are used only for the search. They come from STIM's own scores, so a check
    against them would only confirm those scores.
    """
    searched, held, rng = list[TuningCase](), list[TuningCase](), np.random.default_rng(seed)
    for k, scene in enumerate(scenes):
        name, is_held = str(scene.path), k >= len(scenes) - len(scenes) // PARTS
        pseudo: LabelledScene | None = None
        if truth or (pseudo_labels and not is_held):
            descriptors = scaled_descriptors(stim, scene)
            pseudo = label_from_pseudo_labels(name, descriptors) if pseudo_labels else None
        if pseudo and len(scenes) >= PARTS and not is_held:
            labelled = pseudo
        elif truth:
            labelled = label_from_truth(name, descriptors, truth[k])
        else:
            labelled = label_from_implants(name, stim, scene, rng)
        if len(scenes) >= PARTS:
            (held if is_held else searched).append(labelled.case())
        else:
            areas = min(PARTS, len(labelled.objects))
            searched += [
                (pseudo or labelled).case(area, areas) for area in range(max(1, areas - 1))
            ]
            held += [labelled.case(areas - 1, areas)] if areas > 1 else []
        progress(k + 1, len(scenes))
    if not held:
        raise InputError("Nothing can be held out: give three scenes, or one with two targets.")
    return searched, held


def operating_point(fusion: Fusion, search_threshold: bool = False) -> OperatingPoint:
    """Return the rule that sets the threshold: a fixed value, or a false-alarm rate.

    With `search_threshold`, the search may also vary that value or rate.
    """
    if fusion.threshold is not None:
        return OperatingPoint(
            lambda _, __, level: level, fusion.threshold, (0, 1) if search_threshold else None
        )

    def threshold(case: TuningCase, weights: Array, level: float) -> float:
        return float(fit_tail(weights.astype(np.float32) @ case.sample).at(10**level)[0])

    level = float(np.log10(fusion.false_alarm_rate or RARE_RATE))
    return OperatingPoint(threshold, level, LOG_RATES if search_threshold else None)


def tune_weights(
    start: Fusion,
    searched: Sequence[TuningCase],
    held: Sequence[TuningCase],
    search_threshold: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
) -> TuningResult:
    """Search for weights, and compare those of the highest utility with the starting ones.

    The new weights are recommended if neither utility nor AUC falls on the held-out cases.
    """
    operating, weights = operating_point(start, search_threshold), np.array(start.weights)
    search = search_weights(searched, operating, weights, seed, progress)
    at_start, best = measure(searched, operating, weights, operating.level), search.front[0]
    # Compare both at the same false-alarm rate, so that only the weights differ. The paper's fixed
    # threshold means something different for each set of weights, so there each keeps its own.
    reference = replace(at_start, level=best.level) if start.threshold is None else at_start
    rows: list[dict[str, object]] = []
    totals = np.zeros((2, 2))
    for case in held:
        for k, (name, point) in enumerate((("default", reference), ("tuned", best))):
            sensitivity, false_alarm_rate, utility = operating.rates(
                case, np.array(point.weights), point.level
            )
            scores = case.scores(np.array(point.weights))
            totals[k] += utility, auc(*scores)
            rows.append(
                {
                    "held out": case.name,
                    "weights": name,
                    "sensitivity": sensitivity,
                    "false alarms": false_alarm_rate,
                }
                | {"utility": utility, "AUC": auc(*scores), "NAUC": nauc(*scores)}
            )
    table, recommended = Table("Not seen by the search", rows), bool((totals[1] >= totals[0]).all())
    return TuningResult(start, _fusion_at(start, best), search, at_start, table, recommended)


def _fusion_at(start: Fusion, point: Solution) -> Fusion:
    if start.threshold is None:
        return replace(start, weights=point.weights, false_alarm_rate=10**point.level)
    return replace(start, weights=point.weights, threshold=point.level)
