"""Compares a model's two modes with the classical detectors, on a scene with known targets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model import Mode, Model
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.table import Table
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.adaptation.record import check_rate
from hyperswath_runtime.archive.model_scorer import ModelScorer
from hyperswath_runtime.detector import Detector
from hyperswath_train.evaluation.classical_detectors import classical_detectors
from hyperswath_train.evaluation.metrics import auc, nauc
from hyperswath_train.evaluation.truth import Truth, by_class

MODES: dict[Mode, str] = {"pixel": "Pixel Mode", "context": "Context Mode"}
# The table counts the targets found at these numbers of false pixels.
FALSE_ALARMS = (0, 1, 10, 100)
STRIP_PIXELS, BACKGROUND_PIXELS = 20_000, 100_000


@dataclass(frozen=True, eq=False)
class ClassResult:
    """The truth and every detector's scores for one class."""

    name: str
    truth: Truth
    scores: dict[str, Array]  # a (lines, samples) map for each detector
    thresholds: dict[str, Array]  # (lines, 1), for the model's two modes only

    def flagged(self, mode: str) -> tuple[int, int, int]:
        """Count the targets found at a mode's threshold, its false alarms, and the background."""
        margins, _, background = self.truth.split(self.scores[mode] - self.thresholds[mode])
        return int((margins > 0).sum()), int((background > 0).sum()), len(background)


def evaluate(
    model: Model,
    scene: Scene,
    truth: Sequence[Point],
    rate: float,
    progress: Progress = no_progress,
    frozen: bool = False,
) -> list[ClassResult]:
    """Score the scene with both modes and the classical detectors, for each class in `truth`.

    The classical detectors take their background from this scene, as they would on a new flight.
    """
    lines, samples, _ = scene.cube.shape
    marked = by_class(truth, model.classes)
    check_rate(model, "pixel", rate, frozen)
    flight = Flight(Detector(model, scene.calibration, bands=scene.bands), scene.cube, frozen)
    classes, maps, thresholds = list(marked), {}, {}
    scene_state = None
    for done, (mode, name) in enumerate(MODES.items()):
        maps[name], thresholds[name] = (
            np.empty((len(classes), lines, n), np.float32) for n in (samples, 1)
        )
        scorer = ModelScorer(scene, flight, mode, rate, scene_state)
        scene_state = scorer.state  # so that the scene's level is checked only once
        for line, scores, in_use in scorer.scored_lines(scorer.strips()):
            strip = slice(line, line + len(scores))
            maps[name][:, strip] = np.moveaxis(scores[..., classes], -1, 0)
            thresholds[name][:, strip] = in_use[classes, None, None]
            progress(done * lines + strip.stop, 3 * lines)
    for name, strip, scores in _classical_strips(flight.detector, scene, classes, progress):
        if name not in maps:
            maps[name] = np.empty((len(marked), lines, samples), np.float32)
        maps[name][:, strip] = np.moveaxis(scores, -1, 0)
    return [
        ClassResult(
            model.classes[k],
            Truth.of(points, (lines, samples)),
            {name: scores[row] for name, scores in maps.items()},
            {name: by_line[row] for name, by_line in thresholds.items()},
        )
        for row, (k, points) in enumerate(marked.items())
    ]


def _classical_strips(
    detector: Detector, scene: Scene, classes: list[int], progress: Progress
) -> Iterator[tuple[str, slice, Array]]:
    """Yield a detector's name, a strip of consecutive lines, and its scores for `classes` there."""
    lines, samples, _ = scene.cube.shape
    model = detector.model

    def spectra(strip: slice) -> Array:
        values = detector.calibrated(scene.cube[strip])
        return values.reshape(-1, values.shape[-1])

    sample = spectra(slice(None, None, math.ceil(lines * samples / BACKGROUND_PIXELS)))
    if np.isfinite(sample[:, 0]).sum() < 2:
        raise InputError(f"{scene.path} has too few valid pixels to measure a background on.")
    classical = classical_detectors(sample, model.targets[classes], model.examples[classes])
    for strip in spans(lines, max(1, STRIP_PIXELS // samples)):
        for name, scores in classical(spectra(strip)).items():
            yield name, strip, scores.reshape(-1, samples, len(classes))
        progress(2 * lines + strip.stop, 3 * lines)


def tabulate(result: ClassResult, rate: float) -> list[Table]:
    """Return two tables: how well each detector ranks, and what the model's thresholds flag."""
    ranking, flagged = list[dict[str, object]](), list[dict[str, object]]()
    for name, scores in result.scores.items():
        best, pixels, background = result.truth.split(scores)
        highest = -np.sort(-background)
        found = {
            f"found at {n} false": int((best > highest[min(n, len(highest) - 1)]).sum())
            for n in FALSE_ALARMS
        }
        areas = {"AUC": auc(pixels, background), "NAUC, pixels": nauc(pixels, background)}
        ranking.append(
            {"detector": name, **areas, "NAUC, targets": nauc(best, background), **found}
        )
        if name in result.thresholds:
            hits, alarms, _ = result.flagged(name)
            flagged.append(
                {"detector": name, "targets found": hits}
                | {"false alarms": alarms, "false-alarm rate": alarms / len(background)}
            )
    counts = f"{len(best)} targets, {len(background):,} background pixels"
    return [
        Table(f"{result.name}: {counts}", ranking),
        Table(
            f"{result.name}: at the model's threshold for a false-alarm rate of {rate:g}", flagged
        ),
    ]
