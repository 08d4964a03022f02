"""The ablation study: trains repeatedly, each time leaving out one part of the method."""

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
from hyperswath_train.recipes import DEFAULT, EnsembleRecipe, HypergraphRecipe, Recipe

WITHOUT: dict[type, dict[str, dict[str, Any]]] = {
    HypergraphRecipe: {
        "the spatial hypergraph": {"spatial_neighbours": 0},
        "the spectral hypergraph": {"spectral_neighbours": 0},
        "the gate": {"gated": False},
        "the KL term": {"kl_weight": 0.0},
        "CTPR": {"refine_steps": 0},
        "distillation": {"soft_weight": 0.0},
    },
    EnsembleRecipe: {
        "whitening": {"whiten": False},
        "the bag loss": {"bag_weight": 0.0},
        "all but one member": {"members": 1},
        "a teacher larger than the student": {"members": 1, "member_units": DEFAULT.student_units},
    },
}


def ablate(
    cases: Sequence[ScenePart], recipe: Recipe, guard: int, seeds: Sequence[int], progress: Progress
) -> Table:
    """Tabulate each variant's NAUC in both modes, and its change from the full recipe."""
    splits = [(seed, *split_scene(*case, guard, seed)) for seed in seeds for case in cases]
    changes = {"nothing": {}, **WITHOUT[type(recipe)]}
    variants = {name: replace(recipe, **change) for name, change in changes.items()}
    figures = np.empty((len(variants), len(splits), 2))
    for i, variant in enumerate(variants.values()):
        for j, (seed, training, test) in enumerate(splits):
            figures[i, j] = _mean_nauc(variant, seed, training, test)
            progress(i * len(splits) + j + 1, figures[..., 0].size)
    rows = list[dict[str, object]]()
    for name, variant_figures in zip(variants, figures, strict=True):
        rows.append({"left out": name})
        for mode, values, full_recipe in zip(
            ("Pixel", "Context"), variant_figures.T, figures[0].T, strict=True
        ):
            error = np.std(values - full_recipe) / max(1, len(splits) - 1) ** 0.5
            rows[-1][f"{mode} Mode"] = float(values.mean())
            rows[-1][f"{mode} change"] = f"{(values - full_recipe).mean():+.3f} ± {error:.3f}"
    return Table(
        f"NAUC at 1e-3, of targets and of pixels; mean and standard error of {len(splits)} splits",
        rows,
    )


def _mean_nauc(recipe: Recipe, seed: int, training: ScenePart, test: ScenePart) -> list[float]:
    """Train a model, and return its test NAUC in Pixel Mode and in Context Mode.

    Each figure is a mean over the classes, and over the NAUC of targets and that of pixels.
    """
    scene, points = test
    model = build_model([training[0]], training[1], recipe, seed)
    detector, shape = Detector(model, scene.calibration), (scene.cube.shape[0], scene.cube.shape[1])
    truths = {
        k: Truth.of(class_points, shape)
        for k, class_points in by_class(points, model.classes).items()
    }
    means = []
    for scores in (detector.score(scene.cube), detector.context(scene.cube)):
        parts = [truth.split(scores[..., k]) for k, truth in truths.items()]
        means.append(
            float(np.mean([nauc(x, background) for *found, background in parts for x in found]))
        )
    return means
