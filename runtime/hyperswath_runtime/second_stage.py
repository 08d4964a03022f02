"""The second stage, which compares candidates with the marked targets on the flight's ground."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model, TargetKind
from hyperswath_core.model.thresholds import indices_over
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_runtime.matrices.likeness import TINY, VETO, Likeness
from hyperswath_runtime.matrices.whitening import Whitening

# The shares of the ground for which the second stage starts, and for which it counts fully. With
# several classes each has its own candidates, so each gets fewer.
CANDIDATE_SHARES, SHARES_AMONG_SEVERAL = (0.008, 0.005), (0.005, 0.003)


@dataclass(frozen=True)
class Weights:
    """How the second stage scores one kind of target."""

    ridge: float  # of the flight's covariance, as a share of its mean variance
    cosine: float  # log-odds for a cosine of 1
    length: float  # log-odds for each factor of e in whitened length
    # The share of the marked spectra's cosine that real targets are expected to reach.
    match: float = 1.0


WEIGHTS: dict[TargetKind, Weights] = {
    # Look-alikes are usually strong and a little off in angle, so length counts against a pixel.
    "alike": Weights(1e-6, 40, -1.6),
    # A given spectrum is a little off in the faint directions, so these count for less.
    "spectrum": Weights(1e-4, 40, -1.6, 0.85),
    "unlike": Weights(1e-6, 1, 4),
    # A crop differs from other crops in broad shapes, and a large ridge keeps the noise out.
    "patch": Weights(1e-1, 25, 0),
}


@dataclass(frozen=True, eq=False)
class SecondStage:
    likeness: Likeness
    weights: Weights
    usual_length: float
    gate: Array  # (2, classes): the first scores at which it starts, and at which it counts fully

    def candidates(self, first: Array) -> Array:
        """Return the flat indices of the pixels of (lines, samples, classes) that it may raise."""
        pixels = indices_over(first, self.start) // first.shape[2]
        is_new = np.ones(len(pixels), bool)
        is_new[1:] = pixels[1:] != pixels[:-1]
        return np.asarray(pixels[is_new])

    def fade(self, first: Array) -> Array:
        """Return how much the second stage counts, from 0 to 1, at these first scores."""
        return np.asarray(np.minimum(np.maximum((first - self.start) * self._slope, 0), 1))

    def __call__(self, spectra: Array, first: Array) -> Array:
        """Return the final scores of (pixels, bands) that have had their gains applied."""
        cosines, lengths = self.likeness(spectra)
        for_length = self.weights.length * np.log(lengths / float(self.usual_length))
        evidence = self.weights.cosine * cosines + for_length[:, None]
        raised = first + self.fade(first) * np.fmax(evidence, 0)
        return np.where(cosines == VETO, np.minimum(first, self.start), raised)

    @cached_property
    def start(self) -> Array:
        return np.asarray(self.gate[0], np.float32)

    @cached_property
    def _slope(self) -> Array:
        return np.asarray(1 / np.maximum(self.gate[1] - self.gate[0], TINY), np.float32)


def candidate_shares(classes: int) -> Array:
    return np.array(CANDIDATE_SHARES if classes == 1 else SHARES_AMONG_SEVERAL)


def whitening_for(kind: TargetKind, mean: Array, covariance: Array) -> Whitening:
    return Whitening.of(BackgroundStats(mean.astype(np.float64), covariance), WEIGHTS[kind].ridge)


def likeness_for(model: Model, whitening: Whitening) -> Likeness:
    prior = model.adaptation
    assert prior
    rivals = None if prior.not_targets is None else prior.not_targets - model.student.mean
    return Likeness(whitening, prior.exemplars, prior.exemplar_classes, rivals)


def training_stage(model: Model) -> SecondStage | None:
    """Return the second stage for the training scene's own ground, if the model holds that."""
    if not (prior := model.adaptation):
        return None
    whitening = whitening_for(prior.kind, model.student.mean, prior.covariance)
    # This is the root mean square of the ground's whitened lengths.
    length = np.sqrt(max(1, len(prior.covariance) - whitening.ridge * whitening.inverse_trace))
    gate = np.array([model.thresholds["pixel"].at(x) for x in candidate_shares(len(model.classes))])
    likeness = likeness_for(model, whitening)
    return SecondStage(likeness, WEIGHTS[prior.kind], length, gate)
