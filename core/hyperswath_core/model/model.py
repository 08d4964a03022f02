"""What a trained model holds."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import BackendError
from hyperswath_core.model.student import Student
from hyperswath_core.model.thresholds import Thresholds
from hyperswath_core.sensor.bands import Bands

Mode = Literal["pixel", "context"]


@dataclass(frozen=True, eq=False)
class TeacherGraph:
    """Context Mode as one ONNX graph.

    It takes float32 `tile`, (lines + 2 halo, samples + 2 halo, used bands) with NaN where a pixel
    is invalid or outside the scene, and gives `score`, (lines, samples, classes). Lines and
    samples are multiples of `stride`.
    """

    graph: bytes
    halo: int
    stride: int


@dataclass(frozen=True, eq=False)
class ModelTestVectors:
    """Inputs, and the scores that torch gave them in float64."""

    inputs: Array
    scores: Array
    tolerance: float  # in probability

    @classmethod
    def record(cls, inputs: Array, exact: Array, single: Array, least: float) -> "ModelTestVectors":
        """The tolerance is `least`, unless torch's own FP32 scores, `single`, come near that.

        TF32 is some thousand times worse than FP32, so it fails either way.
        """
        return cls(inputs, exact, max(least, 8 * probability_error(single, exact)))

    def verify(self, scores: Array, scorer: str) -> float:
        """Give the error in probability, or raise if it is over the tolerance."""
        if (error := probability_error(scores, self.scores)) > self.tolerance:
            raise BackendError(
                f"{scorer} is off by {error:.2g} in probability on the model's test vectors; "
                f"the limit is {self.tolerance:.2g}."
            )
        return error


class TargetPick(TypedDict):
    """The pixel that training took for the target at one point."""

    label: str
    scene: int  # in the order that they were given
    point: list[int]  # line, sample
    pixel: list[int]
    score: float
    doubt: str  # why the point looks wrong, or empty


@dataclass(frozen=True, eq=False)
class Model:
    classes: tuple[str, ...]
    bands: Bands
    student: Student
    teacher: TeacherGraph
    thresholds: dict[Mode, Thresholds]
    vectors: dict[
        Mode, ModelTestVectors
    ]  # (pixels, bands) for the student; one tile for the teacher
    targets: Array  # (classes, used bands): the spectra that training settled on
    spread: Array  # (used bands,): the background's standard deviation round `student.mean`
    training: dict[str, Any]  # recipe, seed and counts, for people to read
    picks: list[TargetPick] = field(default_factory=list)
    # (classes, bags, 25, used bands), padded with NaN: positive bags for `evaluate`'s baselines
    examples: Array = field(default_factory=lambda: np.empty((0, 0, 0, 0), np.float32))
    id: str = ""  # set by loading: the start of the file's checksum

    @property
    def typical(self) -> Array:
        """The level of the training data: each used band's root mean square."""
        return np.asarray(np.hypot(self.student.mean, self.spread))


def probability_error(scores: Array, expected: Array) -> float:
    """The largest gap between two sets of log-odds, as probabilities; inf if their NaN differ."""
    if scores.shape != expected.shape or (np.isnan(scores) != np.isnan(expected)).any():
        return np.inf
    ours, theirs = (np.tanh(np.asarray(x, np.float64) / 2) / 2 for x in (scores, expected))
    return float(np.nan_to_num(np.abs(ours - theirs)).max(initial=0))
