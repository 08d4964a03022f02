"""The entry point of training: builds a checked model from scenes and points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point
from hyperswath_core.model.describe import LEFT_OUT
from hyperswath_core.model.model import AdaptationPrior, Model, TeacherGraph, TrainingMemory
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.model.student import Student
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_export.teacher_graph import export_teacher
from hyperswath_runtime.backends.onnx_runtime import OnnxBackend
from hyperswath_runtime.context.scored_tiles import frozen_tiles
from hyperswath_runtime.context.tiling import ContextMode
from hyperswath_train.data.bags import Bags, make_bags
from hyperswath_train.data.pixels import evenly
from hyperswath_train.fitting.fit import FittedNetworks, fit
from hyperswath_train.fitting.held_out import context_thresholds, pixel_thresholds
from hyperswath_train.fitting.left_out import left_out_counts
from hyperswath_train.fitting.picks import examples, pick_targets
from hyperswath_train.lessons.course import Lessons, plan_course
from hyperswath_train.networks.neighbours import NeighbourNet
from hyperswath_train.networks.student import reference_scores
from hyperswath_train.recipes import BAG_SIDE, EnsembleRecipe, Recipe

TEST_MIXTURES = 32  # test spectra for each class, at most
REMEMBERED_PIXELS = 2000  # of the background, which a model keeps for a later training


def build_model(
    scenes: Sequence[Scene],
    points: Sequence[Point],
    recipe: Recipe,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = no_progress,
    lessons: Lessons | None = None,
) -> Model:
    """Cut the scenes into bags (5 x 5 patches), train the networks, and assemble the model."""
    if lessons and not isinstance(recipe, EnsembleRecipe):
        raise InputError(f"The {recipe.name} recipe learns from scenes and points alone.")
    course = plan_course(scenes, points, lessons or Lessons(), seed)
    bags = make_bags(course.scenes, course.points, seed, course.givens)
    fitted = fit(bags, course.scenes[0].cube.shape[2], recipe, seed, device, progress)
    model = assemble_model(bags, course.points, fitted, seed)
    return _as_the_user_gave_it(model, scenes, course.scenes, lessons) if lessons else model


def _as_the_user_gave_it(
    model: Model, given: Sequence[Scene], used: Sequence[Scene], lessons: Lessons
) -> Model:
    """Drop the picks in made-up scenes, and record what else the model learned from."""
    picks = [
        pick | {"scene": given.index(used[pick["scene"]])}
        for pick in model.picks
        if used[pick["scene"]] in given
    ]
    training = model.training | {"points": len(picks)}
    if lessons.spectra:
        training["spectra"] = len(lessons.spectra)
    if model.adaptation and model.adaptation.not_targets is not None:
        training["spectra of no target"] = len(model.adaptation.not_targets)
    if earlier := lessons.earlier:
        training["added to"] = earlier.id
        training |= {key: x for key, x in earlier.training.items() if key == "references"}
    return replace(model, picks=picks, training=training)


def assemble_model(bags: Bags, points: Sequence[Point], fitted: FittedNetworks, seed: int) -> Model:
    """Turn trained networks into a model, with its ONNX teacher, thresholds and test vectors."""
    # Bags hold only the used bands, so they need a student that expects no others.
    recipe, pixel = fitted.recipe, OnnxBackend(fitted.student.for_used_bands(), Calibration(), 1)
    net, tile = fitted.context, _test_tile(bags, fitted.context.halo)
    adaptation = None
    if isinstance(net, NeighbourNet):
        scores = reference_scores(pixel.student, tile).astype(np.float32)
        teacher, tile_vectors = export_teacher(net, scores, net.halo, net.stride, "scores")
        adaptation = _adaptation_prior(fitted, teacher, tile_vectors, net.rim_weight)
    else:
        teacher, tile_vectors = export_teacher(net, tile, net.halo, net.stride, "spectra")
    context = ContextMode(teacher, pixel)
    context.check_scores(tile_vectors)
    thresholds = pixel_thresholds(bags, fitted, pixel)
    picks, targets = pick_targets(bags, points, fitted, pixel, thresholds)
    training: dict[str, Any] = {"recipe": recipe.name, "seed": seed, "points": len(picks)}
    training[LEFT_OUT] = left_out_counts(bags, fitted.found)
    if adaptation:
        training["target kind"] = adaptation.kind
    calibration = bags.training_scenes.scenes[0].calibration
    if calibration.dark is not None and calibration.white is None:
        training["references"] = "dark alone"
    model = Model(
        classes=bags.classes,
        bands=bags.training_scenes.scenes[0].bands,
        student=fitted.student,
        teacher=teacher,
        thresholds={"pixel": thresholds},
        vectors={"pixel": _test_spectra(fitted.student, bags, targets), "context": tile_vectors},
        targets=targets,
        spread=np.sqrt(fitted.background.covariance.diagonal()).astype(np.float32),
        training=training,
        picks=picks,
        examples=examples(bags, fitted.guess),
        adaptation=adaptation,
        memory=_memory(fitted) if adaptation else None,
    )
    in_context = context_thresholds(bags, fitted, frozen_tiles(model, context))
    return replace(model, thresholds={"pixel": thresholds, "context": in_context})


def _adaptation_prior(
    fitted: FittedNetworks, teacher: TeacherGraph, vectors: ModelTestVectors, rim_weight: float
) -> AdaptationPrior:
    """Return what the model needs to adapt in flight."""
    exemplars, exemplar_classes = _with_classes([targets.exemplars for targets in fitted.targets])
    marked, marked_classes = _with_classes([targets.marked for targets in fitted.targets])
    return AdaptationPrior(
        kind=fitted.kind,
        covariance=fitted.background.covariance,
        exemplars=exemplars,
        exemplar_classes=exemplar_classes,
        marked=marked,
        marked_classes=marked_classes,
        teacher=teacher,
        teacher_vectors=vectors,
        rim_weight=rim_weight,
        not_targets=fitted.not_targets,
    )


def _memory(fitted: FittedNetworks) -> TrainingMemory:
    return TrainingMemory(evenly(fitted.ground, REMEMBERED_PIXELS), fitted.separation.spill.numpy())


def _with_classes(spectra: list[Array]) -> tuple[Array, Array]:
    """Join each class's spectra into one array, and return it with the class of each row."""
    classes = np.repeat(np.arange(len(spectra)), [len(of_class) for of_class in spectra])
    return np.concatenate(spectra, dtype=np.float32), classes


def _test_spectra(student: Student, bags: Bags, targets: Array) -> ModelTestVectors:
    """Return Pixel Mode's test vectors: mixtures from pure background to pure target.

    The mixtures pass through the range of scores in which errors show most.
    """
    background = bags.negatives[:TEST_MIXTURES]
    background = background[np.isfinite(background[..., 0])][:TEST_MIXTURES, None]
    cover = np.linspace(0, 1, len(background))[:, None, None] ** 2
    spectra = np.zeros((len(background) * len(targets), student.bands), np.float32)
    spectra[:, student.used] = np.concatenate(background + cover * (targets - background))
    exact, float32_scores = (
        reference_scores(student, spectra, t) for t in (torch.float64, torch.float32)
    )
    return ModelTestVectors.record(spectra, exact, float32_scores)


def _test_tile(bags: Bags, halo: int) -> Array:
    """Return a tile of bags for Context Mode's test vectors, padded with `halo` NaN pixels.

    It holds three real bags, one of duplicate pixels, a flat one, and one with invalid pixels.
    """
    real = bags.positives[0]
    valid_pixels = real[np.isfinite(real[:, 0])]
    valid_pixels = valid_pixels[
        np.abs(valid_pixels - np.median(valid_pixels, 0)).sum(1).argsort()[::-1]
    ]  # likely targets first
    duplicates, flat = (np.resize(valid_pixels[:count], real.shape) for count in (3, 1))
    with_invalid = np.where(np.arange(len(real))[:, None] % 4 == 1, np.nan, real)
    tile = np.stack([real, bags.positives[-1], bags.negatives[0], duplicates, flat, with_invalid])
    margins = (halo, halo), (halo, halo), (0, 0)
    return np.pad(tile.reshape(-1, BAG_SIDE, real.shape[-1]), margins, constant_values=np.nan)
