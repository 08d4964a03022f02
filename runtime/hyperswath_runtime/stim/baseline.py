"""What is usual in a scene: its statistics, the scale of each descriptor, and the scores' tail."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.thresholds import RATES, Thresholds
from hyperswath_runtime.stim.descriptors import Descriptors
from hyperswath_runtime.stim.fusion import Fusion, Kind
from hyperswath_runtime.stim.scene_statistics import centre_and_spread
from hyperswath_runtime.stim.tiled_cube import TiledCube

SAMPLE_PIXELS = 1 << 18
LEAST_SPREADS = np.array([0.05, 1.0, 1.0])  # so that a flat scene does not magnify rounding
# The shares of pixels over the two scores that a tail is drawn through.
ROUGH_SHARES, TAIL_SHARES = (0.4, 0.15), (0.1, 0.02)
CLEAR_RATE = 1e-5  # a score that the rough tail makes this rare is taken for an anomaly
LEAST_STEP = 1e-3  # between those two scores


@dataclass(frozen=True, eq=False)
class Scaling:
    kind: Kind
    origin: Array  # (3,)
    unit: Array

    @classmethod
    def fit(cls, kind: Kind, descriptors: Array) -> "Scaling":
        if kind == "paper":
            low, high = (f.reduce(descriptors, (0, 1)).astype(float) for f in (np.fmin, np.fmax))
            return cls(kind, low, high - low + 1e-8)
        centres, spreads = np.transpose([centre_and_spread(x) for x in thinned(descriptors).T])
        return cls(kind, centres, np.maximum(spreads, LEAST_SPREADS))

    def __call__(self, descriptors: Array) -> Array:
        return np.stack([self.one(descriptors, k) for k in range(len(self.unit))], -1)

    def one(self, descriptors: Array, k: int) -> Array:
        """The k-th alone: NumPy is slow along a short last axis."""
        scaled = np.asarray((descriptors[..., k] - self.origin[k]) / self.unit[k], np.float32)
        # Sums over all bands have long tails, and mark a whole window, not the pixel in it.
        return np.arcsinh(scaled) if k and self.kind == "default" else scaled


@dataclass(frozen=True, eq=False)
class Baseline:
    """Tiles that are scored against one baseline are comparable. Threads may share it."""

    fusion: Fusion
    bands: int
    used: Array  # indices of the bands
    descriptors: Descriptors
    scaling: Scaling
    sample: Array  # (pixels, 3): descriptors of valid pixels

    @classmethod
    def of(
        cls, fusion: Fusion, source: TiledCube, descriptors: Descriptors, values: Array
    ) -> "Baseline":
        """From the descriptors' `values` over all of the source."""
        scaling, bands = Scaling.fit(fusion.kind, values), source.cube.shape[2]
        return cls(fusion, bands, source.used, descriptors, scaling, thinned(values))

    def fuse(self, descriptors: Array) -> Array:
        weights = np.divide(self.fusion.weights, sum(self.fusion.weights))
        terms = (w * self.scaling.one(descriptors, k) for k, w in enumerate(weights.tolist()) if w)
        return np.asarray(sum(terms))

    def threshold(self, false_alarm_rate: float | None = None) -> float:
        """A pixel is flagged when its score is over this. By default, the fusion's own."""
        if false_alarm_rate is not None:
            return float(self._thresholds.at(false_alarm_rate)[0])
        if self.fusion.threshold is None:
            return self.threshold(self.fusion.false_alarm_rate)
        return self.fusion.threshold

    @cached_property
    def _thresholds(self) -> Thresholds:
        return fit_tail(self.fuse(self.sample))


def fit_tail(scores: Array) -> Thresholds:
    """An exponential tail through two quantiles of valid scores, less the clear anomalies.

    `Thresholds.fit` reads the highest scores, which here are the anomalies themselves: it would
    miss them where there are some, and invent some where there are none.
    """
    ordered = np.sort(scores) if len(scores) else np.zeros(1)
    clear = _tail(ordered, ROUGH_SHARES, np.array(CLEAR_RATE))
    usual = ordered[: np.searchsorted(ordered, clear.astype(ordered.dtype), "right")]
    return Thresholds(RATES, _tail(usual, TAIL_SHARES, RATES)[:, None], len(usual))


def _tail(ordered: Array, shares: tuple[float, float], rates: Array) -> Array:
    low, high = (float(ordered[int((1 - share) * len(ordered))]) for share in shares)
    slope = max(high - low, LEAST_STEP) / np.log(shares[0] / shares[1])
    return np.asarray(high + slope * np.log(shares[1] / rates))


def thinned(descriptors: Array) -> Array:
    """(pixels, 3): the valid pixels of an even grid over (lines, samples, 3)."""
    lines, samples, _ = descriptors.shape
    across = min(samples, max(1, int(np.sqrt(lines * samples / SAMPLE_PIXELS))))
    grid = descriptors[:: max(1, lines * samples // (across * SAMPLE_PIXELS)), ::across]
    return np.asarray(grid[~np.isnan(grid[..., 0])])
