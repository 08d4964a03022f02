"""Measures how well STIM finds labelled anomalies, and repeats the paper's own experiment."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.table import Table
from hyperswath_runtime.stim.descriptors import NAMES
from hyperswath_runtime.stim.fusion import EQUAL, NAMED
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_train.evaluation.metrics import auc, nauc
from hyperswath_train.stim_tuning.labels import (
    LabelledScene,
    label_from_pseudo_labels,
    label_from_truth,
    scaled_descriptors,
)
from hyperswath_train.stim_tuning.tuning import operating_point
from hyperswath_train.stim_tuning.weight_search import Solution, measure, search_weights

RATES = (1e-2, 1e-3, 1e-4)
MOST_ERROR_RATIO = 0.5  # the goal: STIM's error, 1 - AUC, is at most this share of global RX's


@dataclass(frozen=True)
class _Listed:
    """What one threshold lists in one scene."""

    scene: str
    objects: int
    found: int  # the objects with at least one flagged pixel
    flagged: float  # the share of the background

    @classmethod
    def of(cls, labelled: LabelledScene, flagged: Array) -> "_Listed":
        found = sum(bool(flagged.flat[pixels].any()) for pixels in labelled.objects)
        share = float(flagged[labelled.background].mean())
        return cls(labelled.name, len(labelled.objects), found, share)


def stim_accuracy(scenes: Sequence[Scene], truth: Sequence[Sequence[Point]]) -> list[Table]:
    """Compare STIM's named fusions with global RX, and count what the default fusion lists."""
    areas: list[dict[str, float]] = []
    alarms: list[dict[str, object]] = []
    listed: list[_Listed] = []
    for scene, points in zip(scenes, truth, strict=True):
        labelled = label_from_truth(scene.path.name, scene.cube, points)
        scored = {
            name: Stim(fusion, scene.calibration, scene.bands).score(scene.cube)
            for name, fusion in NAMED.items()
        }
        maps = {"RX": _global_rx(scene)} | {name: scores for name, (scores, _) in scored.items()}
        areas.append({})
        for metric in (auc, nauc):
            for name, scores in maps.items():
                targets = [np.fmax.reduce(scores.flat[rows], 1) for rows in labelled.objects]
                value = metric(np.concatenate(targets), scores[labelled.background])
                areas[-1][f"{metric.__name__.upper()} {name}"] = value
        scores, baseline = scored["default"]
        alarms.append({"scene": labelled.name, "objects": len(labelled.objects)})
        listed.append(_Listed.of(labelled, scores > baseline.threshold()))
        for rate in RATES:
            at_rate = _Listed.of(labelled, scores > baseline.threshold(rate))
            alarms[-1][f"found at {rate:g}"] = at_rate.found
            alarms[-1][f"rate at {rate:g}"] = at_rate.flagged
    mean = {name: float(np.mean([row[name] for row in areas])) for name in areas[0]}
    names = [*(scene.path.name for scene in scenes), "mean"]
    ratio = (1 - mean["AUC default"]) / max(1 - mean["AUC RX"], 1e-12)
    verdict = {"default / RX": ratio, f"<= {MOST_ERROR_RATIO}": ratio <= MOST_ERROR_RATIO}
    rows = zip(names, [*areas, mean], strict=True)
    return [
        Table("AUC, and NAUC at 1e-3", [{"scene": name, **row} for name, row in rows]),
        Table("Mean error, 1 - AUC", [{**verdict}]),
        Table("The default at each false-alarm rate asked for", alarms),
        Table("The default threshold", [asdict(row) for row in listed]),
        Table("The default threshold, over all scenes", [_summary(listed)]),
    ]


def _summary(listed: Sequence[_Listed]) -> dict[str, object]:
    found, objects = np.array([(row.found, row.objects) for row in listed]).T
    return {
        "found, mean of scenes": float(np.mean(found / objects)),
        "found, pooled": float(found.sum() / objects.sum()),
        "flagged, median": float(np.median([row.flagged for row in listed])),
    }


def _global_rx(scene: Scene) -> Array:
    import spectral

    cube = scene.calibration.apply(scene.cube, np.flatnonzero(scene.usable_bands())).astype(float)
    valid = ~np.isnan(cube[..., 0])
    scores = np.full(valid.shape, np.nan)
    scores[valid] = spectral.rx(cube[valid][None]).ravel()
    return scores


def paper_experiment(scene: Scene, seed: int) -> list[Table]:
    """Compare equal weights with each descriptor alone, each pair and all three.

    The weights are searched and measured on the same scene, with pseudo-labels: the highest scores
    under equal weights count as the anomalies.
    """
    cases = [
        label_from_pseudo_labels(scene.path.name, scaled_descriptors(Stim(EQUAL), scene)).case()
    ]
    operating, level = operating_point(EQUAL), operating_point(EQUAL).level
    rows = [_row("equal weights", measure(cases, operating, np.array(EQUAL.weights), level))]
    for count in (1, 2, 3):
        for kept in combinations(range(len(NAMES)), count):
            start = np.where(np.isin(range(len(NAMES)), kept), 1 / count, np.nan)
            if count == 1:
                best = measure(cases, operating, np.nan_to_num(start), level)
            else:
                best = search_weights(cases, operating, start, seed).front[0]
            rows.append(_row(" + ".join(NAMES[k].split()[1] for k in kept), best))
    return [Table(f"{scene.path.name}: pseudo-labels, threshold {level}", rows)]


def _row(name: str, point: Solution) -> dict[str, object]:
    weights = ", ".join(f"{weight:.3f}" for weight in point.weights)
    rates = {"sensitivity": point.sensitivity, "false alarms": point.false_alarm_rate}
    return {"descriptors": name, "weights": weights, **rates, "utility": point.utility}
