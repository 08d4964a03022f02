"""A model's two modes beside the classical detectors, on a scene with known targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from hyperswath_bench.baselines import classical_detectors
from hyperswath_bench.metrics import auc, nauc
from hyperswath_bench.report import Table
from hyperswath_bench.truth import Truth, by_class
from hyperswath_core.arrays import Array
from hyperswath_core.model import Mode, Model
from hyperswath_core.points import Point
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress, no_progress, spans
from hyperswath_runtime.detect import score_strips
from hyperswath_runtime.detector import Detector

MODES: dict[Mode, str] = {"pixel": "Pixel Mode", "context": "Context Mode"}
FALSE_ALARMS = (0, 1, 10, 100)  # pixels
STRIP_PIXELS, BACKGROUND_PIXELS = 20_000, 100_000


@dataclass(frozen=True, eq=False)
class Outcome:
    """One class's."""

    name: str
    truth: Truth
    scores: dict[str, Array]  # each detector's (lines, samples)
    thresholds: dict[str, float]  # the model's own


def evaluate(
    model: Model,
    scene: Scene,
    truth: Sequence[Point],
    rate: float,
    progress: Progress = no_progress,
) -> list[Outcome]:
    """The baselines take their background from this scene, as they would on a new flight."""
    lines, samples, _ = scene.cube.shape
    thresholds = {mode: model.thresholds[mode].at(rate) for mode in MODES}
    model.thresholds["pixel"].tell_if_extrapolated(rate)
    outcomes = {
        k: Outcome(
            model.classes[k],
            Truth.of(points, (lines, samples)),
            {},
            {name: float(thresholds[mode][k]) for mode, name in MODES.items()},
        )
        for k, points in by_class(truth, model.classes).items()
    }
    detector = Detector(model, scene.calibration, bands=scene.bands)

    def keep(k: int, name: str, strip: slice, scores: Array) -> None:
        if name not in outcomes[k].scores:
            outcomes[k].scores[name] = np.empty((lines, samples), np.float32)
        outcomes[k].scores[name][strip] = scores

    def spectra(strip: slice) -> Array:
        values = scene.calibration.apply(scene.cube[strip], detector.student.used)
        return detector.resampling(values) if detector.resampling else values

    for done, mode in enumerate(get_args(Mode)):
        for strip, scores in score_strips(detector, scene.cube, mode):
            for k in outcomes:
                keep(k, MODES[mode], strip, scores[..., k])
            progress(done * lines + strip.stop, 3 * lines)
    sample = np.concatenate(
        spectra(slice(None, None, max(1, lines * samples // BACKGROUND_PIXELS)))
    )
    classical = {
        k: classical_detectors(sample, model.targets[k], model.examples[k]) for k in outcomes
    }
    for strip in spans(lines, max(1, STRIP_PIXELS // samples)):
        values = spectra(strip)
        for k, detect in classical.items():
            for name, scores in detect(values).items():
                keep(k, name, strip, scores)
        progress(2 * lines + strip.stop, 3 * lines)
    return list(outcomes.values())


def tabulate(outcome: Outcome, rate: float) -> list[Table]:
    ranking, flagged = list[dict[str, object]](), list[dict[str, object]]()
    for name, scores in outcome.scores.items():
        best, pixels, background = outcome.truth.split(scores)
        highest = -np.sort(-background)
        found = {
            f"found at {n} false": int((best > highest[min(n, len(highest) - 1)]).sum())
            for n in FALSE_ALARMS
        }
        areas = {"AUC": auc(pixels, background), "NAUC, pixels": nauc(pixels, background)}
        ranking.append(
            {"detector": name, **areas, "NAUC, targets": nauc(best, background), **found}
        )
        if (threshold := outcome.thresholds.get(name)) is not None:
            alarms = int((background > threshold).sum())
            flagged.append(
                {"detector": name, "targets found": int((best > threshold).sum())}
                | {"false alarms": alarms, "false-alarm rate": alarms / len(background)}
            )
    counts = f"{len(best)} targets, {len(background):,} background pixels"
    return [
        Table(f"{outcome.name}: {counts}", ranking),
        Table(
            f"{outcome.name}: at the model's threshold for a false-alarm rate of {rate:g}", flagged
        ),
    ]
