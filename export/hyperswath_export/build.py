"""Training's whole course: from scenes and points to a checked model."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.model import Model, Vectors
from hyperswath_core.points import Point
from hyperswath_core.scene import Scene
from hyperswath_core.thresholds import Thresholds
from hyperswath_core.tiling import Progress, no_progress, spans
from hyperswath_export.teacher_graph import export_teacher
from hyperswath_runtime.backends.onnx_runtime import OnnxBackend
from hyperswath_runtime.context import ContextMode
from hyperswath_train.bags import Bags, make_bags
from hyperswath_train.fit import fit
from hyperswath_train.hypergraphs import BAG_SIDE
from hyperswath_train.recipes import Recipe
from hyperswath_train.student import reference_scores

TOLERANCE = 1e-5  # in probability
AT_ONCE = 500  # spectra or bags that torch scores in float64


def build_model(
    scenes: Sequence[Scene],
    points: Sequence[Point],
    recipe: Recipe,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = no_progress,
) -> Model:
    bags = make_bags(scenes, points, seed)
    bands = scenes[0].cube.shape[2]
    fitted = fit(bags, bands, recipe, seed, device, progress)
    student = fitted.student

    def score(spectra: Array) -> Array:
        parts = (_all_bands(spectra[s], bags.used, bands) for s in spans(len(spectra), AT_ONCE))
        return np.concatenate([reference_scores(student, part) for part in parts])

    teacher, tile_vectors = export_teacher(fitted.context, _test_tile(bags))
    context = ContextMode(teacher, OnnxBackend(student, Calibration(), 1))
    context.prove(tile_vectors)

    held_out = bags.held_out.reshape(-1, BAG_SIDE, len(bags.used))
    valid = np.isfinite(held_out[..., 0])
    thresholds = (
        Thresholds.fit(score(held_out[valid])),
        Thresholds.fit(context.score_tile(held_out)[valid]),
    )

    targets = _targets(bags, score)
    cover = np.linspace(0, 1, 32, dtype=np.float32)[:, None, None]
    ground = held_out[valid][:32, None]
    mixed = (cover[: len(ground)] * (targets - ground) + ground).reshape(-1, len(bags.used))
    spectra = _all_bands(mixed, bags.used, bands)
    return Model(
        classes=bags.classes,
        bands=scenes[0].bands,
        student=student,
        teacher=teacher,
        thresholds={"pixel": thresholds[0], "context": thresholds[1]},
        vectors={
            "pixel": Vectors.record(
                spectra, score(mixed), reference_scores(student, spectra, torch.float32), TOLERANCE
            ),
            "context": tile_vectors,
        },
        targets=targets,
        spread=np.sqrt(fitted.background.covariance.diagonal()).astype(np.float32),
        training={"recipe": recipe.name, "seed": seed, "points": len(set(bags.groups))},
    )


def _targets(bags: Bags, score: Callable[[Array], Array]) -> Array:
    """Each class's mean spectrum over the best pixel of each of its groups."""
    own = np.take_along_axis(score(bags.positives), bags.labels.argmax(1)[:, None, None], 2)
    own = np.nan_to_num(own[..., 0], nan=-np.inf)
    order = np.lexsort((-own.max(1), bags.groups))
    best = order[np.unique(bags.groups[order], return_index=True)[1]]
    picked, labels = bags.positives[best, own[best].argmax(1)], bags.labels[best]
    return np.asarray((labels / labels.sum(0)).T @ picked, np.float32)


def _all_bands(spectra: Array, used: Array, bands: int) -> Array:
    whole = np.zeros((*spectra.shape[:-1], bands), np.float32)
    whole[..., used] = spectra
    return whole


def _test_tile(bags: Bags) -> Array:
    """Real bags, one of duplicate pixels, a flat one, and one with invalid pixels."""
    real = bags.positives[0]
    kept = real[np.isfinite(real[:, 0])]
    duplicates, flat = (np.resize(kept[:count], real.shape) for count in (3, 1))
    holed = np.where(np.arange(len(real))[:, None] % 4 == 1, np.nan, real)
    tile = np.stack([real, bags.positives[-1], bags.negatives[0], duplicates, flat, holed])
    return tile.reshape(-1, BAG_SIDE, real.shape[-1])
