"""A state: what adaptation has learned about the light and the ground of one part of a flight.

With a state, a pixel `x` is scored in two stages:

    first = student(gains * x)                                  for every pixel
    score = first + fade * max(0, a * cosine + b * log(length))  for the candidates

The gains take the flight's light to the training scene's. Candidates are the few pixels with the
highest first scores. Their cosine to the marked targets, and their length, are measured after
whitening by the flight's own ground. docs/adaptation.md gives the reasons.
"""

from dataclasses import dataclass, fields

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.thresholds import RATES, Thresholds


@dataclass(frozen=True, eq=False)
class FlightState:
    """Spectra are in the model's used bands, and all but `gains` come after the gains."""

    gains: Array  # float32
    mean: Array  # of the ground
    covariance: Array
    usual_length: float  # the ground's median whitened length
    # (2, classes): the first scores at which the second stage starts, and at which it counts fully.
    gate: Array
    usual_score: Array  # (classes,): the ground's median
    tail_start: Array  # (classes,): the score where the tail of the ground's scores begins
    threshold_table: Array  # (RATES, classes)
    drift: float  # see `drift.py`
    flagged: float  # the share of the sample that scores like a target

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(RATES, self.threshold_table, 0)

    def as_message(self) -> tuple[dict[str, object], Array]:
        """Return the covariance as a cube of one line, after the other fields as plain numbers."""
        others = (field.name for field in fields(self) if field.name != "covariance")
        numbers = {name: np.asarray(getattr(self, name)).tolist() for name in others}
        return numbers, self.covariance[None]

    @classmethod
    def from_message(cls, numbers: dict[str, object], cube: Array) -> "FlightState":
        values = {name: np.array(value)[()] for name, value in numbers.items()}
        values["gains"] = values["gains"].astype(np.float32)
        return cls(covariance=np.array(cube[0]), **values)  # type: ignore[arg-type]
