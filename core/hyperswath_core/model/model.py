"""What a trained model holds.

The student is the per-pixel network that Pixel Mode runs. The teacher is the network that Context
Mode runs, which also looks at each pixel's neighbours.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.model.student import Student
from hyperswath_core.model.thresholds import Thresholds
from hyperswath_core.sensor.bands import Bands

Mode = Literal["pixel", "context"]
# What a model's targets have in common: one spectrum; only that they stand out; or a material that
# covers wide areas, such as a crop. `spectrum` is `alike`, where the user gave the spectrum.
TargetKind = Literal["alike", "unlike", "patch", "spectrum"]
ALIKE_KINDS = "alike", "spectrum"
TeacherInput = Literal["spectra", "scores", "both"]


@dataclass(frozen=True, eq=False)
class TeacherGraph:
    """The teacher as one ONNX graph.

    Its input `tile` is float32 (lines + 2 * halo, samples + 2 * halo, channels), with NaN where a
    pixel is invalid or outside the scene. `reads` says whether the channels are the used bands,
    each class's pixel scores, or both in that order. The halo is the border of pixels that are read
    as context but not scored. Its output `score` is (lines, samples, classes). Lines and samples
    must be multiples of `stride`.
    """

    graph: bytes
    halo: int
    stride: int
    reads: TeacherInput = "spectra"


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

    Spectra are in the used bands. `teacher` is Context Mode for adapted scores. From format 3 on
    it is the model's own teacher.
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
    not_targets: Array | None = None  # (spectra, bands): the ground that was marked as no target


@dataclass(frozen=True, eq=False)
class TrainingMemory:
    """What a later training needs, besides the `AdaptationPrior`, to do without the scenes."""

    ground: Array  # (pixels, used bands): a sample of the training background
    spill: Array  # (classes,): how much of a target shows in the pixels beside it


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
    memory: TrainingMemory | None = None  # None before format 3, and for the `paper` recipe
    id: str = ""  # the first digits of the file's checksum; set when the model is loaded

    @property
    def band_rms(self) -> Array:
        """Each used band's root mean square in the training data."""
        return np.asarray(np.hypot(self.student.mean, self.spread))
