"""The map from a false-alarm rate to a score threshold."""

import logging
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError

log = logging.getLogger(__name__)

RATES = np.logspace(-9, -1, 33)
# A rate counts as measured only if at least this many background pixels exceed its threshold.
MIN_ALARMS = 20
# A small scene lacks the rarer kinds of background, so the tail of its scores looks too short. With
# up to SMALL_SCENE_PIXELS pixels, the extrapolated threshold therefore rises by at least
# SMALL_SCENE_SPREAD log-odds when the rate drops by a factor of e (3.5 for a tenfold drop). With
# more pixels, that minimum shrinks with the square root of their number.
SMALL_SCENE_SPREAD, SMALL_SCENE_PIXELS = 1.5, 1000
BEND_MARGIN = 4.0  # thresholds start to level off this many log-odds below the ceiling


@dataclass(frozen=True, eq=False)
class Thresholds:
    """A table of score thresholds for each class, at a range of false-alarm rates."""

    rates: Array  # false alarms per pixel, ascending
    scores: Array  # (rates, classes)
    pixels: int  # the number of background pixels that the thresholds were fitted on

    @classmethod
    def fit(cls, background: Array, ceiling: Array | float = np.inf) -> "Thresholds":
        """Fit thresholds to the background's scores, which are (pixels, classes).

        A threshold is a quantile of the scores where enough pixels exceed it. Lower rates are
        extrapolated with an exponential tail.

        Scores level off at about `ceiling`, the score of the marked targets. A threshold above it
        would find nothing, so the extrapolation bends to approach it.
        """
        lowest_measured_rate = min(max(MIN_ALARMS / len(background), RATES[0]), RATES[-1])
        tail_start = np.quantile(background, 1 - min(10 * lowest_measured_rate, 0.5), axis=0)
        spread = np.nanmean(
            np.where(background >= tail_start, background - tail_start, np.nan), axis=0
        )
        spread = spread.clip(
            SMALL_SCENE_SPREAD * min(1, SMALL_SCENE_PIXELS / len(background)) ** 0.5
        )
        measured = np.quantile(background, 1 - np.maximum(RATES, lowest_measured_rate), axis=0)
        extrapolated_rise = np.log(lowest_measured_rate / RATES).clip(0)[:, None] * spread
        knee, scores = np.maximum(measured[0], ceiling - BEND_MARGIN), measured + extrapolated_rise
        with np.errstate(all="ignore"):  # where there is no room to bend in, `bent` is not used
            room = ceiling - knee
            bent = ceiling - room * np.exp((knee - scores) / room)
            scores = np.where((scores > knee) & (room > 0), bent, scores)
        return cls(RATES, scores, len(background))

    def at(self, rate: float) -> Array:
        """Return each class's threshold for a false-alarm rate. Raise if it is out of range."""
        if not self.rates[0] <= rate <= self.rates[-1]:
            raise InputError(
                f"The false-alarm rate must be from {self.rates[0]:g} to {self.rates[-1]:g}, "
                f"not {rate:g}."
            )
        at = [np.interp(np.log(rate), np.log(self.rates), column) for column in self.scores.T]
        return np.array(at, np.float32)

    def warn_if_extrapolated(self, rate: float) -> None:
        """Log a warning if there were too few background pixels to measure this rate."""
        if rate * self.pixels < MIN_ALARMS:
            log.warning(
                "The threshold for a false-alarm rate of %g is extrapolated: the %s background "
                "pixels kept out of training measure rates down to %.1g.",
                *(rate, f"{self.pixels:,}", MIN_ALARMS / self.pixels),
            )


def indices_over(scores: Array, thresholds: Array) -> Array:
    """Return the flat indices of the (lines, samples, classes) scores that are over a threshold.

    `thresholds` is (classes,), or (lines, 1, classes).
    """
    # Whole lines are compared at once, because NumPy is slow along a short last axis.
    lines, samples, classes = scores.shape
    for_lines = thresholds.reshape(-1, 1, classes).repeat(samples, 1).reshape(-1, samples * classes)
    return np.flatnonzero(scores.reshape(lines, samples * classes) > for_lines)
