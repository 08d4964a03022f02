"""Judging whether two ways of scoring agree."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import BackendError

LEAST_TOLERANCE = 2e-4  # no back end has to come closer than this to the test vectors


@dataclass(frozen=True, eq=False)
class ModelTestVectors:
    """Sample inputs and torch's float64 scores for them, against which back ends are checked.

    The tolerance is in log-odds, as thresholds are. It is in probability for a hypergraph teacher,
    whose clipped probabilities make its extreme log-odds depend on rounding, and in models of
    formats 1 and 2.
    """

    inputs: Array
    scores: Array
    tolerance: float = LEAST_TOLERANCE
    in_probability: bool = False

    @classmethod
    def record(
        cls,
        inputs: Array,
        float64_scores: Array,
        float32_scores: Array,
        in_probability: bool = False,
    ) -> "ModelTestVectors":
        """Make test vectors whose tolerance is 8 times torch's FP32 error, or LEAST_TOLERANCE.

        The larger of the two applies. The error of TF32 is about a thousand times that of FP32, so
        TF32 fails either way.
        """
        error = (probability_error if in_probability else log_odds_error)(
            float32_scores, float64_scores
        )
        return cls(inputs, float64_scores, max(LEAST_TOLERANCE, 8 * error), in_probability)

    def verify(self, scores: Array, scorer: str) -> float:
        """Return the error of `scores` in log-odds, or raise if they are outside the tolerance."""
        error = log_odds_error(scores, self.scores)
        judged = probability_error(scores, self.scores) if self.in_probability else error
        if judged > self.tolerance:
            unit = "probability" if self.in_probability else "log-odds"
            raise BackendError(
                f"{scorer} is off by {judged:.2g} in {unit} on the model's test vectors; "
                f"the limit is {self.tolerance:.2g}."
            )
        return error


def log_odds_error(scores: Array, expected: Array) -> float:
    """Return the largest difference between two arrays of scores.

    The result is infinite if their shapes differ or their NaNs are in different places.
    """
    if scores.shape != expected.shape or (np.isnan(scores) != np.isnan(expected)).any():
        return np.inf
    return float(
        np.fmax.reduce(np.abs(np.subtract(scores, expected, dtype=float)), None, initial=0)
    )


def probability_error(scores: Array, expected: Array) -> float:
    """Return what `log_odds_error` does, once the log-odds have been turned into probabilities."""
    return log_odds_error(*(np.tanh(np.asarray(x, np.float64) / 2) / 2 for x in (scores, expected)))
