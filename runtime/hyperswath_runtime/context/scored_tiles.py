"""Context Mode for a teacher that reads pixel scores, which are worked out here for each tile."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import ALIKE_KINDS, Model, TeacherGraph
from hyperswath_runtime.backends.cpu.backend import spectra_scorer
from hyperswath_runtime.context.tiling import ContextMode, TileScorer
from hyperswath_runtime.second_stage import SecondStage, training_stage
from hyperswath_runtime.simd.jit import kernel

# A candidate's ring is the pixels that are further from it than the first distance, and no further
# than the second. It is the ground that a small target lies on.
RING_INNER, RING_OUTER = 2, 4
RING_WEIGHT = 6.0  # log-odds for a cosine of 1 between the target and a pixel less its ring
# About what the ring and the neighbours add to a false alarm. It is taken off, so that one
# threshold serves both modes.
RING_OFFSET = 1.5


def context_halo(model: Model, teacher: TeacherGraph) -> int:
    """Return how far from a pixel the neighbours that its score depends on may be."""
    return teacher.halo + (0 if teacher.reads == "spectra" else _ring_reach(model))


@dataclass(frozen=True, eq=False)
class ScoredTiles:
    """A `TileScorer` that runs both stages, adds the ring's evidence, and calls the teacher."""

    model: Model
    mode: ContextMode
    first_stage: Callable[[Array], Array]  # see `spectra_scorer`
    stage: SecondStage | None
    usual_score: Array  # (classes,): the ground's median
    floor: Array  # (classes,): the score that the teacher is given as zero
    gains: Array | None = None

    @property
    def halo(self) -> int:
        return context_halo(self.model, self.mode.teacher)

    def score_tile(self, tile: Array) -> Array:
        reach, usual, prior = _ring_reach(self.model), self.usual_score, self.model.adaptation
        if self.gains is not None:
            tile *= self.gains
        inner = tile[reach : len(tile) - reach, reach : tile.shape[1] - reach]
        scores = self.first_stage(inner)
        if stage := self.stage:
            lines, samples = np.divmod(stage.candidates(scores), inner.shape[1])
            first = scores[lines, samples]
            raised = stage(inner[lines, samples], first)
            if reach:
                differences = np.empty((len(lines), tile.shape[2]), np.float32)
                _less_ring(tile, lines + reach, samples + reach, differences)
                raised += (
                    RING_WEIGHT * stage.fade(first) * stage.likeness.of_differences(differences)
                )
            scores[lines, samples] = raised
        channels = (scores - self.floor).astype(np.float32)
        if self.mode.teacher.reads == "both":
            channels = np.concatenate(
                [np.where(np.isnan(scores[..., :1]), np.nan, inner), channels], 2
            )
        # The teacher takes off a share of the surrounding scores. On usual ground that is put back.
        restored = self.floor + (prior.rim_weight if prior else 0) * (usual - self.floor)
        offset = RING_OFFSET if reach else 0
        return np.asarray(self.mode.score_tile(channels) + (restored - offset), np.float32)


def frozen_tiles(model: Model, mode: ContextMode) -> TileScorer:
    """Return the `TileScorer` that uses the training scene's ground in place of the flight's."""
    if mode.teacher.reads == "spectra":
        return mode
    zeros = np.zeros(len(model.classes))
    return ScoredTiles(
        model, mode, spectra_scorer(model.student), training_stage(model), zeros, zeros
    )


def _ring_reach(model: Model) -> int:
    """Return the ring's outer distance, or 0 for targets that have no one spectrum or no edge."""
    return RING_OUTER if model.adaptation and model.adaptation.kind in ALIKE_KINDS else 0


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
