"""Recognising a scene again, so that a model can tell whether it was trained on it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hyperswath_core.model.model import Model
from hyperswath_core.scenes.scene import Scene

KEY = "fingerprints"  # in `Model.training`
# A larger scene is judged by lines that are spread over it.
MOST_VALUES, FEWEST_LINES = 1 << 22, 16


def fingerprint(scene: Scene) -> str:
    """Return a short hash of the scene's size and stored values, whatever its name and format."""
    lines, samples, bands = scene.cube.shape
    count = min(lines, max(FEWEST_LINES, MOST_VALUES // (samples * bands)))
    digest = hashlib.sha256(f"{lines} {samples} {bands}".encode())
    with np.errstate(over="ignore"):
        for line in np.linspace(0, lines - 1, count).round().astype(int):
            digest.update(np.nan_to_num(scene.cube[line].astype("<f4")).tobytes())
    return digest.hexdigest()[:12]


def with_fingerprints(model: Model, scenes: Sequence[Scene], earlier: Model | None) -> Model:
    """Return the model with a record that it learned from these scenes, and from `earlier`'s."""
    known = str(earlier.training.get(KEY, "")).split() if earlier else []
    fingerprints = " ".join([*known, *map(fingerprint, scenes)])
    return replace(model, training=model.training | {KEY: fingerprints})


def was_trained_on(model: Model, scene: Scene) -> bool | None:
    """Return whether this is one of the model's training scenes, or None if it has no record."""
    if KEY not in model.training:
        return None
    return fingerprint(scene) in str(model.training[KEY]).split()
