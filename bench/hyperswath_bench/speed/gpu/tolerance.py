"""How closely a timed path has to agree with the `numba` back end."""

from dataclasses import replace

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Mode, Model
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_runtime.detector import Detector

# The model's tolerance was set on a few calibrated spectra against float64. Here both sides round,
# on thousands of raw ones.
SLACK = 10


def expecting(model: Model, mode: Mode, cpu_scores: Array) -> ModelTestVectors:
    """Return the model's test vectors for a mode, with these scores and a wider tolerance."""
    vectors = model.vectors[mode]
    return replace(vectors, scores=cpu_scores, tolerance=SLACK * vectors.tolerance)


def check_against_cpu(detector: Detector, scores: Array, cpu_scores: Array) -> float:
    """Return the error of Pixel Mode's scores in log-odds, or raise BackendError."""
    wanted = expecting(detector.model, "pixel", cpu_scores)
    return wanted.verify(scores, f"The {detector.backend} back end")
