"""Fitting a state to a sample of a flight's pixels. The same sample always gives the same state."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import ALIKE_KINDS, Model
from hyperswath_core.model.thresholds import RATES, Thresholds
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_runtime.adaptation.drift import drift_of
from hyperswath_runtime.adaptation.gains import GainFitter
from hyperswath_runtime.adaptation.state import FlightState
from hyperswath_runtime.adaptation.tail import fit_tail
from hyperswath_runtime.backends.cpu.backend import spectra_scorer
from hyperswath_runtime.matrices.algebra import mean_and_scatter, scatter
from hyperswath_runtime.matrices.likeness import Likeness
from hyperswath_runtime.matrices.whitening import Whitening
from hyperswath_runtime.second_stage import (
    WEIGHTS,
    SecondStage,
    candidate_shares,
    likeness_for,
    whitening_for,
)

FEW_PIXELS = 256  # of a sample are enough for the gains, and for the usual length
# A suspect is a pixel that the student takes for a target. Suspects are not learned as ground. If
# the student suspects more than this share of a sample, the lowest of them are new ground.
MOST_SUSPECTS = 0.6
LEAST_COSINE = 0.4  # a suspect that is less like the target than this is ground after all
# The training covariance counts for this many pixels, which keeps the flight's invertible.
PRIOR_PIXELS = 30
# A few suspects may be the ground's own tail, and count towards the thresholds. If over this share
# of a sample is left out of the ground, it is taken to be targets, and does not count.
MANY_TARGETS = 0.1
FLAGGED_RATE = 1e-4  # the false-alarm rate at which `FlightState.flagged` is counted


class Adapter:
    """Fits states for one model, and holds what they all share. Threads may share it."""

    def __init__(self, model: Model) -> None:
        assert model.adaptation
        self.model, self.prior = model, model.adaptation
        self._weights = WEIGHTS[self.prior.kind]
        # A state must not depend on the back end, so this is always the same one.
        self.student = spectra_scorer(model.student)
        training = BackgroundStats(model.student.mean.astype(np.float64), self.prior.covariance)
        self._gains = GainFitter(training)
        # Fitting this loads the kernels, before a camera has to wait for them.
        self.trial_state = self.fit(model.vectors["pixel"].inputs[:, model.student.used])

    def first_stage(self, spectra: Array) -> Array:
        """Return the student's (pixels, classes) scores for spectra that have had their gains."""
        return np.asarray(self.student(spectra[None])[0])

    def second_stage(self, state: FlightState) -> SecondStage:
        likeness = self._likeness(self._whitening(state.mean, state.covariance))
        return SecondStage(likeness, self._weights, state.usual_length, state.gate)

    def fit(self, sample: Array) -> FlightState | None:
        """Fit a state to valid (pixels, bands). Return None if their values allow no state.

        The sample is overwritten.
        """
        with np.errstate(all="ignore"):
            gains = self._gains(_thinned(sample, FEW_PIXELS))
            first = self.first_stage(spectra := np.multiply(sample, gains, out=sample))
            if not (valid := np.isfinite(first[:, 0])).all():
                spectra, first = spectra[valid], first[valid]
            if not len(spectra):
                return None
            state = self._fit_with_gains(gains, spectra, first)
        return state if np.isfinite(state.threshold_table).all() else None

    def _fit_with_gains(self, gains: Array, spectra: Array, first: Array) -> FlightState:
        highest = first.max(1)
        plain = highest <= max(0, np.quantile(highest, 1 - MOST_SUSPECTS))
        mean, covariance, whitening, ground = self._ground(spectra, plain)
        likeness = self._likeness(whitening)
        length = float(np.median(likeness(spectra[_thinned(ground, FEW_PIXELS)])[1]))
        gate = np.quantile(first[plain], 1 - candidate_shares(first.shape[1]), axis=0).astype(
            np.float64
        )
        stage, scores = SecondStage(likeness, self._weights, length, gate), first.copy()
        chosen = stage.candidates(first[None])
        scores[chosen] = stage(spectra[chosen], first[chosen])
        usual = np.median(scores[plain], 0).astype(np.float64)
        for_tail = scores[ground] if len(ground) < (1 - MANY_TARGETS) * len(scores) else scores
        tails = map(fit_tail, for_tail.T, usual, self._marked_scores(stage, whitening), gate[1])
        starts, table = (np.array(part).T for part in zip(*tails, strict=True))
        flagged = float((scores > Thresholds(RATES, table, 0).at(FLAGGED_RATE)).any(1).mean())
        drift = drift_of(self.model, mean)
        return FlightState(
            gains, mean, covariance, length, gate, usual, starts, table, drift, flagged
        )

    def _ground(self, spectra: Array, plain: Array) -> tuple[Array, Array, Whitening, Array]:
        """Return the ground's mean, covariance and whitening, and the indices of its pixels.

        `plain` marks the pixels that are not suspects.
        """
        ground, suspects = np.flatnonzero(plain), np.flatnonzero(~plain)
        mean, total = mean_and_scatter(spectra[ground] if len(suspects) else spectra)
        total += PRIOR_PIXELS * self.prior.covariance
        whitening = self._whitening(mean, total / (len(ground) + PRIOR_PIXELS))
        if self.prior.kind in ALIKE_KINDS and len(suspects):
            # The student's false alarms are the ground that most needs to be learned.
            cosines, _ = self._likeness(whitening)(spectra[suspects])
            if len(cleared := suspects[cosines.max(1) < LEAST_COSINE]):
                total += scatter(spectra[cleared], mean)
                ground = np.concatenate([ground, cleared])
                whitening = self._whitening(mean, total / (len(ground) + PRIOR_PIXELS))
        return whitening.mean, total / (len(ground) + PRIOR_PIXELS), whitening, ground

    def _marked_scores(self, stage: SecondStage, whitening: Whitening) -> list[float]:
        """Return the median score that each class's marked targets would get on this flight."""
        prior = self.prior
        # They are compared with their average alone, since each would match itself.
        classes, averages = np.unique(prior.exemplar_classes, return_index=True)
        likeness, weights = Likeness(whitening, prior.exemplars[averages], classes), stage.weights
        weights = replace(weights, cosine=weights.match * weights.cosine)
        stage = replace(stage, likeness=likeness, weights=weights)
        scores = stage(prior.marked, self.first_stage(prior.marked))
        return [float(np.median(scores[prior.marked_classes == k, k])) for k in classes]

    def _whitening(self, mean: Array, covariance: Array) -> Whitening:
        return whitening_for(self.prior.kind, mean, covariance)

    def _likeness(self, whitening: Whitening) -> Likeness:
        return likeness_for(self.model, whitening)


@lru_cache(4)
def adapter_of(model: Model) -> Adapter:
    return Adapter(model)


def _thinned(rows: Array, count: int) -> Array:
    return rows[:: -(-len(rows) // count)]
