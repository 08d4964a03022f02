"""What a trained model holds.

The student is the per-pixel network that Pixel Mode runs. The teacher is the network that Context
Mode runs, which also looks at each pixel's neighbours.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import BackendError
from hyperswath_core.model.student import Student
from hyperswath_core.model.thresholds import Thresholds
from hyperswath_core.sensor.bands import Bands

Mode = Literal["pixel", "context"]
# What a model's targets have in common: one spectrum; only that they stand out; or a material that
# covers wide areas, such as a crop.
TargetKind = Literal["alike", "unlike", "patch"]


@dataclass(frozen=True, eq=False)
class TeacherGraph:
    """The teacher as one ONNX graph.

    Its input `tile` is float32 (lines + 2 * halo, samples + 2 * halo, used bands), with NaN where a
    pixel is invalid or outside the scene. The halo is the border of pixels that are read as context
    but not scored. Its output `score` is (lines, samples, classes). Lines and samples must be
    multiples of `stride`.
    """

    graph: bytes
    halo: int
    stride: int


@dataclass(frozen=True, eq=False)
class ModelTestVectors:
    """Sample inputs and torch's float64 scores for them, against which back ends are checked."""

    inputs: Array
    scores: Array
    tolerance: float  # in probability

    @classmethod
    def record(
        cls, inputs: Array, float64_scores: Array, float32_scores: Array, min_tolerance: float
    ) -> "ModelTestVectors":
        """Make test vectors whose tolerance is 8 times torch's FP32 error, or `min_tolerance`.

        The larger of the two applies. The error of TF32 is about a thousand times that of FP32, so
        TF32 fails either way.
        """
        return cls(
            inputs,
            float64_scores,
            max(min_tolerance, 8 * probability_error(float32_scores, float64_scores)),
        )

    def verify(self, scores: Array, scorer: str) -> float:
        """Return the error of `scores` in probability, or raise if it is over the tolerance."""
        if (error := probability_error(scores, self.scores)) > self.tolerance:
            raise BackendError(
                f"{scorer} is off by {error:.2g} in probability on the model's test vectors; "
                f"the limit is {self.tolerance:.2g}."
            )
        return error


class TargetPick(TypedDict):
    """The pixel that training took for the target at one point."""

    label: str
    scene: int  # an index into the scenes, in the order that they were given to training
    point: list[int]  # line, sample
    pixel: list[int]
    score: float
    doubt: str  # why the point looks wrong, or empty


@dataclass(frozen=True, eq=False)
class AdaptationPrior:
    """What training leaves so that the model can adapt to another flight's light and ground.

    Spectra are in the used bands. `teacher` is Context Mode for adapted scores. After the used
    bands, its `tile` has one more channel for each class: Pixel Mode's score less a floor. Only
    pixels whose evidence is above zero go through the hypergraph network.
    """

    kind: TargetKind
    covariance: Array  # float64, of the training background around `student.mean`
    # (exemplars, bands): how the targets differ from that mean. Each class's first is its average.
    exemplars: Array
    exemplar_classes: Array  # (exemplars,): an index into the model's classes, ascending
    marked: Array  # (spectra, bands): the marked targets as they were seen
    marked_classes: Array
    teacher: TeacherGraph
    teacher_vectors: ModelTestVectors
    rim_weight: float  # the share of the surrounding scores that the teacher takes off a pixel's


@dataclass(frozen=True, eq=False)
class Model:
    classes: tuple[str, ...]
    bands: Bands
    student: Student
    teacher: TeacherGraph
    thresholds: dict[Mode, Thresholds]
    # The test inputs are (pixels, bands) for the student, and one tile for the teacher.
    vectors: dict[Mode, ModelTestVectors]
    targets: Array  # (classes, used bands): the spectra that training settled on
    spread: Array  # (used bands,): the background's standard deviation around `student.mean`
    training: dict[str, Any]  # recipe, seed and counts, for people to read
    picks: list[TargetPick] = field(default_factory=list)
    # (classes, bags, 25, used bands), padded with NaN. A bag is a 5 x 5 patch of pixels. These are
    # bags at the marked targets, from which `evaluate` fits its baseline detectors.
    examples: Array = field(default_factory=lambda: np.empty((0, 0, 0, 0), np.float32))
    adaptation: AdaptationPrior | None = None  # None in format 1, and for the `paper` recipe
    id: str = ""  # the first digits of the file's checksum; set when the model is loaded

    @property
    def band_rms(self) -> Array:
        """Each used band's root mean square in the training data."""
        return np.asarray(np.hypot(self.student.mean, self.spread))


def probability_error(scores: Array, expected: Array) -> float:
    """Return the largest difference between two arrays of log-odds, measured in probability.

    The result is infinite if their shapes differ or their NaNs are in different places.
    """
    if scores.shape != expected.shape or (np.isnan(scores) != np.isnan(expected)).any():
        return np.inf
    ours, theirs = (np.tanh(np.asarray(x, np.float64) / 2) / 2 for x in (scores, expected))
    return float(np.nan_to_num(np.abs(ours - theirs)).max(initial=0))
