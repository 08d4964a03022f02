"""Context Mode with a state: the teacher runs on adapted pixel scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model
from hyperswath_runtime.adaptation.fitting import Adapter
from hyperswath_runtime.adaptation.second_stage import SecondStage
from hyperswath_runtime.adaptation.state import FlightState
from hyperswath_runtime.simd.jit import kernel

# A candidate's ring is the pixels that are further from it than the first distance, and no further
# than the second. It is the ground that a small target lies on.
RING_INNER, RING_OUTER = 2, 4
RING_WEIGHT = 6.0  # log-odds for a cosine of 1 between the target and a pixel less its ring
# About what the ring adds to a faint target. It is taken off, so that one threshold serves both
# modes.
RING_OFFSET = 0.75


def adapted_halo(model: Model) -> int:
    """Return how far from a pixel the neighbours that its adapted score depends on may be."""
    assert model.adaptation
    return model.adaptation.teacher.halo + _ring_reach(model)


@dataclass(frozen=True, eq=False)
class AdaptedTiles:
    """The `TileScorer` for one state."""

    adapter: Adapter
    state: FlightState
    stage: SecondStage
    teacher: Callable[[Array], Array]

    @property
    def halo(self) -> int:
        return adapted_halo(self.adapter.model)

    def score_tile(self, tile: Array) -> Array:
        reach, floor = _ring_reach(self.adapter.model), self.state.tail_start
        tile *= self.state.gains
        inner = tile[reach : len(tile) - reach, reach : tile.shape[1] - reach]
        bands, classes = tile.shape[2], len(floor)
        channels = np.empty((*inner.shape[:2], bands + classes), np.float32)
        channels[..., :bands] = inner
        rows = channels.reshape(-1, bands + classes)
        scores = self.adapter.first_stage(rows[:, :bands])
        chosen = self.stage.candidates(scores)
        first = scores[chosen]
        scores[chosen] = self.stage(rows[chosen, :bands], first)
        usual = self.state.usual_score
        if reach:
            differences = np.empty((len(chosen), bands), np.float32)
            lines, samples = np.divmod(chosen, inner.shape[1])
            _less_ring(tile, lines + reach, samples + reach, differences)
            cosines = self.stage.likeness.of_differences(differences)
            scores[chosen] += RING_WEIGHT * self.stage.fade(first) * cosines
            scores, usual = scores - RING_OFFSET, usual - RING_OFFSET
        rows[:, bands:] = scores - floor
        rows[np.isnan(scores[:, 0])] = np.nan
        # The teacher takes off a share of the surrounding scores. On usual ground that is put back.
        restored = floor + self.adapter.prior.rim_weight * (usual - floor)
        return np.asarray(self.teacher(channels) + restored, np.float32)


def _ring_reach(model: Model) -> int:
    """Return the ring's outer distance, or 0 for targets that have no one spectrum or no edge."""
    return RING_OUTER if model.adaptation and model.adaptation.kind == "alike" else 0


@kernel
def _less_ring(tile: Array, lines: Array, samples: Array, differences: Array) -> None:
    """Write each given pixel less the mean of its ring's valid pixels, or zeros if it has none."""
    for k in range(len(lines)):
        total, count = differences[k], 0
        total[:] = 0
        for down in range(-RING_OUTER, RING_OUTER + 1):
            for across in range(-RING_OUTER, RING_OUTER + 1):
                other = tile[lines[k] + down, samples[k] + across]
                if max(abs(down), abs(across)) > RING_INNER and not np.isnan(other[0]):
                    count += 1
                    for band in range(len(total)):
                        total[band] += other[band]
        own = tile[lines[k], samples[k]]
        for band in range(len(total) if count else 0):
            total[band] = own[band] - total[band] / count
