"""The map from a false-alarm rate to a score threshold."""

import logging
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError

log = logging.getLogger(__name__)

RATES = np.logspace(-9, -1, 33)
# The fewest background pixels over a threshold from which its rate counts as measured.
LEAST_ALARMS = 20
# A small scene has not shown the rarer kinds of background, so its tail looks too short. It is
# taken to fall no faster than this, in log-odds for each factor of e, up to this many pixels.
SMALL_SCENE_SPREAD, SMALL_SCENE_PIXELS = 1.5, 1000
BEND = 4.0  # log-odds under the ceiling


@dataclass(frozen=True, eq=False)
class Thresholds:
    rates: Array  # false alarms per pixel, ascending
    scores: Array  # (rates, classes)
    pixels: int  # of background that they were fitted on

    @classmethod
    def fit(cls, background: Array, ceiling: Array | float = np.inf) -> "Thresholds":
        """Read (pixels, classes) scores off where there are enough, and go on exponentially.

        Scores level off at about `ceiling`, that of the marked targets. A tail that ran on past it
        would find nothing, so the extrapolation bends towards it.
        """
        anchor = min(max(LEAST_ALARMS / len(background), RATES[0]), RATES[-1])
        start = np.quantile(background, 1 - min(10 * anchor, 0.5), axis=0)
        spread = np.nanmean(np.where(background >= start, background - start, np.nan), axis=0)
        spread = spread.clip(
            SMALL_SCENE_SPREAD * min(1, SMALL_SCENE_PIXELS / len(background)) ** 0.5
        )
        read = np.quantile(background, 1 - np.maximum(RATES, anchor), axis=0)
        beyond = np.log(anchor / RATES).clip(0)[:, None] * spread
        knee, scores = np.maximum(read[0], ceiling - BEND), read + beyond
        with np.errstate(all="ignore"):  # where there is no room to bend in, `bent` is not used
            room = ceiling - knee
            bent = ceiling - room * np.exp((knee - scores) / room)
            scores = np.where((scores > knee) & (room > 0), bent, scores)
        return cls(RATES, scores, len(background))

    def at(self, rate: float) -> Array:
        """One threshold per class."""
        if not self.rates[0] <= rate <= self.rates[-1]:
            raise InputError(
                f"The false-alarm rate must be from {self.rates[0]:g} to {self.rates[-1]:g}, "
                f"not {rate:g}."
            )
        at = [np.interp(np.log(rate), np.log(self.rates), column) for column in self.scores.T]
        return np.array(at, np.float32)

    def tell_if_extrapolated(self, rate: float) -> None:
        if rate * self.pixels < LEAST_ALARMS:
            log.warning(
                "The threshold for a false-alarm rate of %g is extrapolated: the %s background "
                "pixels kept out of training measure rates down to %.1g.",
                *(rate, f"{self.pixels:,}", LEAST_ALARMS / self.pixels),
            )
