"""Training's whole course: from scenes and points to a checked model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model import Model, ModelTestVectors
from hyperswath_core.model.student import Student
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_export.teacher_graph import export_teacher
from hyperswath_runtime.backends.onnx_runtime import OnnxBackend
from hyperswath_runtime.context_mode import ContextMode
from hyperswath_train.data.bags import Bags, make_bags
from hyperswath_train.fitting.fit import FittedNetworks, fit
from hyperswath_train.fitting.held_out import fit_thresholds
from hyperswath_train.fitting.picks import examples, pick_targets
from hyperswath_train.networks.student import reference_scores
from hyperswath_train.recipes import BAG_SIDE, Recipe

TOLERANCE = 1e-5  # in probability
TEST_COVERS = 32


def build_model(
    scenes: Sequence[Scene],
    points: Sequence[Point],
    recipe: Recipe,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = no_progress,
) -> Model:
    bags = make_bags(scenes, points, seed)
    fitted = fit(bags, scenes[0].cube.shape[2], recipe, seed, device, progress)
    return assemble_model(bags, points, fitted, seed)


def assemble_model(bags: Bags, points: Sequence[Point], fitted: FittedNetworks, seed: int) -> Model:
    recipe = fitted.context.recipe
    # Bags hold the used bands alone.
    on_bags = replace(fitted.student, bands=len(bags.used), used=np.arange(len(bags.used)))
    pixel = OnnxBackend(on_bags, Calibration(), 1)
    net = fitted.context
    teacher, tile_vectors = export_teacher(net, _test_tile(bags, net.halo), net.halo, net.stride)
    context = ContextMode(teacher, pixel)
    context.prove(tile_vectors)
    thresholds = fit_thresholds(bags, fitted, pixel, context)
    picks, targets = pick_targets(bags, points, fitted.guess, pixel, thresholds["pixel"], recipe)
    return Model(
        classes=bags.classes,
        bands=bags.training_scenes.scenes[0].bands,
        student=fitted.student,
        teacher=teacher,
        thresholds=thresholds,
        vectors={"pixel": _test_spectra(fitted.student, bags, targets), "context": tile_vectors},
        targets=targets,
        spread=np.sqrt(fitted.background.covariance.diagonal()).astype(np.float32),
        training={"recipe": recipe.name, "seed": seed, "points": len(picks)},
        picks=picks,
        examples=examples(bags, fitted.guess),
    )


def _test_spectra(student: Student, bags: Bags, targets: Array) -> ModelTestVectors:
    """From pure background to pure target, and so through the scores where errors show most."""
    ground = bags.negatives[:TEST_COVERS]
    ground = ground[np.isfinite(ground[..., 0])][:TEST_COVERS, None]
    cover = np.linspace(0, 1, len(ground))[:, None, None] ** 2
    spectra = np.zeros((len(ground) * len(targets), student.bands), np.float32)
    spectra[:, student.used] = np.concatenate(ground + cover * (targets - ground))
    exact, single = (reference_scores(student, spectra, t) for t in (torch.float64, torch.float32))
    return ModelTestVectors.record(spectra, exact, single, TOLERANCE)


def _test_tile(bags: Bags, halo: int) -> Array:
    """Real bags, one of duplicate pixels, a flat one, and one with invalid pixels."""
    real = bags.positives[0]
    kept = real[np.isfinite(real[:, 0])]
    kept = kept[np.abs(kept - np.median(kept, 0)).sum(1).argsort()[::-1]]  # likely targets first
    duplicates, flat = (np.resize(kept[:count], real.shape) for count in (3, 1))
    holed = np.where(np.arange(len(real))[:, None] % 4 == 1, np.nan, real)
    tile = np.stack([real, bags.positives[-1], bags.negatives[0], duplicates, flat, holed])
    margins = (halo, halo), (halo, halo), (0, 0)
    return np.pad(tile.reshape(-1, BAG_SIDE, real.shape[-1]), margins, constant_values=np.nan)
