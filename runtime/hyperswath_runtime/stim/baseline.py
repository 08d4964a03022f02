"""The baseline that anomalies are scored against.

It holds a scene's statistics, the scale of each descriptor (see `descriptors.py`), and a sample of
pixels from which thresholds are fitted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.thresholds import RATES, Thresholds
from hyperswath_runtime.stim.descriptors import Descriptors
from hyperswath_runtime.stim.fusion import RARE_RATE, Fusion, Kind
from hyperswath_runtime.stim.scene_statistics import centre_and_spread
from hyperswath_runtime.stim.tiled_cube import TiledCube

SAMPLE_PIXELS = 1 << 18
LEAST_SPREADS = np.array([0.05, 1.0, 1.0])  # so that a flat scene does not magnify rounding
# An exponential tail is fitted through two scores: those that these shares of the pixels exceed. A
# first, rough fit finds the clear anomalies, and the final fit leaves them out.
ROUGH_TAIL_SHARES, TAIL_SHARES = (0.4, 0.15), (0.1, 0.02)
CLEAR_ANOMALY_RATE = 1e-5  # a score this rare under the rough fit is a clear anomaly
LEAST_STEP = 1e-3  # the smallest difference allowed between the two scores of a fit
# A pixel is distinct if its score equals that of a guarded energy this far above the median. The
# energy is the logarithm of a ratio of distances, so this means the same in every scene. Noise
# adds to it with a spread of sqrt(2 / bands), so some of those spreads are required on top.
DISTINCT_ENERGY, NOISE_SPREADS = 3.75, 2.5
LEAST_DISTINCT_SCORE = 3.0  # for weights in which the energy counts for little


@dataclass(frozen=True, eq=False)
class Scaling:
    """The shifts and scales that make the three descriptors comparable before they are fused."""

    kind: Kind
    origin: Array  # (3,)
    unit: Array

    @classmethod
    def fit(cls, kind: Kind, descriptors: Array) -> "Scaling":
        """Fit to the minimum and maximum for the `paper` kind, or else to the median and spread."""
        if kind == "paper":
            low, high = (f.reduce(descriptors, (0, 1)).astype(float) for f in (np.fmin, np.fmax))
            return cls(kind, low, high - low + 1e-8)
        centres, spreads = np.transpose(
            [centre_and_spread(x) for x in sample_valid_pixels(descriptors).T]
        )
        return cls(kind, centres, np.maximum(spreads, LEAST_SPREADS))

    def __call__(self, descriptors: Array) -> Array:
        return np.stack([self.one(descriptors, k) for k in range(len(self.unit))], -1)

    def one(self, descriptors: Array, k: int) -> Array:
        """Scale only the k-th descriptor. NumPy would be slow on all three, a short last axis."""
        scaled = np.asarray((descriptors[..., k] - self.origin[k]) / self.unit[k], np.float32)
        # Uncertainty and divergence are sums over all bands. They have long tails, and mark a whole
        # window rather than one pixel in it, so arcsinh compresses them.
        return np.arcsinh(scaled) if k and self.kind == "default" else scaled


@dataclass(frozen=True, eq=False)
class Baseline:
    """What STIM has measured about a background. Threads may share it.

    The scores of different tiles are comparable if they were scored against the same baseline.
    """

    fusion: Fusion
    bands: int
    used: Array  # indices of the bands
    descriptors: Descriptors
    scaling: Scaling
    sample: Array  # (pixels, 3): descriptors of valid pixels

    @classmethod
    def of(
        cls, fusion: Fusion, tiled_cube: TiledCube, descriptors: Descriptors, values: Array
    ) -> "Baseline":
        """Build a baseline from `values`, the descriptors of every pixel of the cube."""
        scaling, bands = Scaling.fit(fusion.kind, values), tiled_cube.cube.shape[2]
        return cls(
            fusion, bands, tiled_cube.used, descriptors, scaling, sample_valid_pixels(values)
        )

    def fuse(self, descriptors: Array) -> Array:
        """Return the scores: the weighted mean of the scaled descriptors."""
        weights = np.divide(self.fusion.weights, sum(self.fusion.weights))
        terms = (w * self.scaling.one(descriptors, k) for k, w in enumerate(weights.tolist()) if w)
        return np.asarray(sum(terms))

    def threshold(self, false_alarm_rate: float | None = None) -> float:
        """Return the score above which a pixel is flagged.

        If no rate is given, the fusion's own threshold or false-alarm rate applies. If it has
        neither, the default threshold does.
        """
        if false_alarm_rate is not None:
            return float(self._thresholds.at(false_alarm_rate)[0])
        if self.fusion.threshold is not None:
            return self.fusion.threshold
        if self.fusion.false_alarm_rate is None and self.fusion.kind == "default":
            return self._default_threshold
        return self.threshold(self.fusion.false_alarm_rate or RARE_RATE)

    @cached_property
    def _default_threshold(self) -> float:
        """Flag a pixel that is distinct from its surroundings, or else is rare in the scene.

        No one rate suits every scene. In clutter, the fitted tail is so long that real targets are
        not rare, and a rate high enough to list them would flag that share of an empty scene too.
        On even ground, a faint target is not distinct, but it is rare.
        """
        energy_weight = self.fusion.weights[0] / sum(self.fusion.weights)
        score_per_energy = energy_weight / float(self.scaling.unit[0])
        energy = DISTINCT_ENERGY + NOISE_SPREADS * (2 / len(self.used)) ** 0.5
        distinct = max(energy * score_per_energy, LEAST_DISTINCT_SCORE)
        return min(distinct, self.threshold(RARE_RATE))

    @cached_property
    def _thresholds(self) -> Thresholds:
        return fit_tail(self.fuse(self.sample))


def fit_tail(scores: Array) -> Thresholds:
    """Fit thresholds with an exponential tail through two quantiles of the valid scores.

    Clear anomalies are left out first. `Thresholds.fit` does not suit, because it fits the highest
    scores, which here are the anomalies themselves. It would miss the anomalies in a scene that has
    some, and invent some in a scene that has none.
    """
    ordered = np.sort(scores) if len(scores) else np.zeros(1)
    cutoff = _tail_thresholds(ordered, ROUGH_TAIL_SHARES, np.array(CLEAR_ANOMALY_RATE))
    background = ordered[: np.searchsorted(ordered, cutoff.astype(ordered.dtype), "right")]
    return Thresholds(
        RATES, _tail_thresholds(background, TAIL_SHARES, RATES)[:, None], len(background)
    )


def _tail_thresholds(ordered: Array, shares: tuple[float, float], rates: Array) -> Array:
    """Return the score for each false-alarm rate, from a tail fitted to the sorted scores."""
    low, high = (float(ordered[int((1 - share) * len(ordered))]) for share in shares)
    slope = max(high - low, LEAST_STEP) / np.log(shares[0] / shares[1])
    return np.asarray(high + slope * np.log(shares[1] / rates))


def sample_valid_pixels(descriptors: Array) -> Array:
    """Sample (lines, samples, 3) on an even grid, and return its valid pixels as (pixels, 3)."""
    lines, samples, _ = descriptors.shape
    across = min(samples, max(1, int(np.sqrt(lines * samples / SAMPLE_PIXELS))))
    grid = descriptors[:: max(1, lines * samples // (across * SAMPLE_PIXELS)), ::across]
    return np.asarray(grid[~np.isnan(grid[..., 0])])
