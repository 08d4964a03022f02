"""Training again with one part of the method left out at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hyperswath_core.progress import Progress
from hyperswath_core.table import Table
from hyperswath_runtime.detector import Detector
from hyperswath_train.build import build_model
from hyperswath_train.evaluation.metrics import nauc
from hyperswath_train.evaluation.split import ScenePart, split_scene
from hyperswath_train.evaluation.truth import Truth, by_class
from hyperswath_train.recipes import Recipe

WITHOUT: dict[str, dict[str, Any]] = {
    "nothing": {},
    "the spatial hypergraph": {"spatial_neighbours": 0},
    "the spectral hypergraph": {"spectral_neighbours": 0},
    "the gate": {"gated": False},
    "the KL term": {"kl_weight": 0.0},
    "CTPR": {"refine_steps": 0},
    "distillation": {"soft_weight": 0.0},
    "whitening": {"whiten": False},
    # The bags are then all that the student has, so they get their published weights.
    "implants": {"implants": False, "bag_weight": 1.0, "soft_weight": 1.0},
}


def ablate(
    cases: Sequence[ScenePart], recipe: Recipe, guard: int, seeds: Sequence[int], progress: Progress
) -> Table:
    splits = [(seed, *split_scene(*case, guard, seed)) for seed in seeds for case in cases]
    variants = {name: replace(recipe, **change) for name, change in WITHOUT.items()}
    variants = {k: v for k, v in variants.items() if k == "nothing" or v != recipe}
    figures = np.empty((len(variants), len(splits), 2))
    for i, variant in enumerate(variants.values()):
        for j, (seed, training, test) in enumerate(splits):
            figures[i, j] = _headline(variant, seed, training, test)
            progress(i * len(splits) + j + 1, figures[..., 0].size)
    rows = list[dict[str, object]]()
    for name, own in zip(variants, figures, strict=True):
        rows.append({"left out": name})
        for mode, values, whole in zip(("Pixel", "Context"), own.T, figures[0].T, strict=True):
            error = np.std(values - whole) / max(1, len(splits) - 1) ** 0.5
            rows[-1][f"{mode} Mode"] = float(values.mean())
            rows[-1][f"{mode} change"] = f"{(values - whole).mean():+.3f} ± {error:.3f}"
    return Table(
        f"NAUC at 1e-3, of targets and of pixels; mean and standard error of {len(splits)} splits",
        rows,
    )


def _headline(recipe: Recipe, seed: int, training: ScenePart, test: ScenePart) -> list[float]:
    scene, points = test
    model = build_model([training[0]], training[1], recipe, seed)
    detector, shape = Detector(model, scene.calibration), (scene.cube.shape[0], scene.cube.shape[1])
    truths = {k: Truth.of(own, shape) for k, own in by_class(points, model.classes).items()}
    headline = []
    for scores in (detector.score(scene.cube), detector.context(scene.cube)):
        parts = [truth.split(scores[..., k]) for k, truth in truths.items()]
        headline.append(float(np.mean([nauc(x, rest) for *found, rest in parts for x in found])))
    return headline
