"""Drift: how far a flight's ground is from the training ground, once any gains are applied."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model
from hyperswath_core.sensor.level import sample_pixels
from hyperswath_runtime.detector import Detector

MAX_DRIFT = 1000.0  # no larger drift is ever reported


def drift_of(model: Model, mean: Array) -> float:
    """Return a mean spectrum's distance from the training ground's, in its standard deviations."""
    distance = float(np.linalg.norm(mean - model.student.mean) / np.linalg.norm(model.spread))
    return round(distance, 2) if distance < MAX_DRIFT else MAX_DRIFT


def drift_of_lines(detector: Detector, lines: Array, gains: Array | None = None) -> float | None:
    """Return the drift of pixels sampled from raw lines, or None if none of them is valid."""
    try:
        pixels = sample_pixels(lines, detector.calibration, detector.student.used)
    except InputError:  # the data is far below the dark reference, as no real scene can be
        return MAX_DRIFT
    if not len(pixels):
        return None
    mean = detector.in_model_bands(pixels.mean(0, np.float64))
    return drift_of(detector.model, mean if gains is None else mean * gains)
