"""Random weights and raw lines to time with. Speed does not depend on their values."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model, TeacherGraph
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.model.student import Student
from hyperswath_core.model.thresholds import Thresholds
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_train.networks.student import reference_scores
from hyperswath_train.recipes import DEFAULT


def random_student(
    bands: int, classes: int = 1, units: tuple[int, int] = (128, 64), seed: int = 0
) -> Student:
    """Return a student with random weights that takes reflectance, by default the paper's size."""
    rng, (wide, narrow) = np.random.default_rng(seed), units

    def normal(*shape: int) -> Array:
        return np.asarray(rng.normal(size=shape) / np.sqrt(shape[-1]), np.float32)

    return Student(
        bands,
        np.arange(bands),
        np.full(bands, 0.4, np.float32),
        *(normal(wide, bands), normal(wide), 1 + normal(wide), normal(wide)),
        *(normal(narrow, wide), normal(narrow), 4 * normal(classes, narrow), normal(classes)),
    )


def random_model(
    bands: int, classes: int = 1, seed: int = 0, units: tuple[int, int] | None = None
) -> Model:
    """Return a frozen model for Pixel Mode, with random weights of the default recipe's size."""
    student = random_student(bands, classes, units or DEFAULT.units_for(classes), seed)
    spectra = np.random.default_rng(seed).uniform(0, 0.8, (2000, bands)).astype(np.float32)
    scores = reference_scores(student, spectra)
    thresholds, vectors = Thresholds.fit(scores), ModelTestVectors(spectra[:32], scores[:32])
    return Model(
        classes=tuple(f"class {k}" for k in range(classes)),
        bands=Bands(),
        student=student,
        teacher=TeacherGraph(b"", 0, 1),
        thresholds={"pixel": thresholds, "context": thresholds},
        vectors={"pixel": vectors, "context": vectors},
        targets=spectra[:classes],
        spread=spectra.std(0),
        training={},
    )


def raw_lines(lines: int, samples: int, bands: int, seed: int = 0) -> tuple[Array, Calibration]:
    """Return random 12-bit counts and their calibration.

    The counts are (lines, samples, bands), in BIL memory order.
    """
    rng = np.random.default_rng(seed)
    dark, white = (rng.uniform(low, 1.1 * low, (samples, bands)) for low in (100, 3400))
    counts = rng.integers(110, 2900, (lines, bands, samples), np.uint16)
    return counts.transpose(0, 2, 1), Calibration(dark, white)


def multiply_adds(student: Student) -> int:
    """Return the number of multiply-adds per pixel in the student's three matrix products."""
    return student.weight1.size + student.weight2.size + student.weight3.size
