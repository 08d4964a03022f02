"""What training is told, and so does not have to find out from the points."""

from collections.abc import Sequence
from dataclasses import dataclass

from hyperswath_core.arrays import Array
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model import TargetKind


@dataclass(frozen=True, eq=False)
class Givens:
    """The defaults suit a model that learns from points alone."""

    classes: tuple[str, ...] = ()  # in their order
    marked: int | None = None  # this many of the first points are the user's own
    kind: TargetKind | None = None
    spill: Array | None = None  # (classes,): for a class that has only made-up points
    not_targets: Sequence[Point] = ()
    not_target_spectra: Sequence[Array] = ()  # each is (spectra, used bands)
