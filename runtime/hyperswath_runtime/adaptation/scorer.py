"""Scoring lines in either mode with one state, or frozen."""

from collections.abc import Sequence

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.model.model import Mode
from hyperswath_runtime.adaptation.fitting import adapter_of
from hyperswath_runtime.adaptation.record import (
    FLOOD_SHARE,
    FLOODED,
    NOT_ADAPTED,
    StateRecord,
    drift_warnings,
)
from hyperswath_runtime.adaptation.state import FlightState
from hyperswath_runtime.context.scored_tiles import ScoredTiles
from hyperswath_runtime.detector import Detector

CANDIDATES_AT_ONCE = 480  # so that their spectra stay in the cache


class FrozenScorer:
    """Scores with the model as it was trained.

    `by_choice` is False if adaptation was wanted, but the lines gave it nothing to learn from.
    """

    state: FlightState | None = None

    def __init__(self, detector: Detector, by_choice: bool = True) -> None:
        self.detector = detector
        self.warnings = [] if by_choice else [NOT_ADAPTED]

    def pixels(self, parts: Sequence[Array]) -> Array:
        """Score consecutive blocks of lines in Pixel Mode, as `Detector.score_parts` does."""
        return self.detector.score_parts(parts)

    def context(self, cube: Array, lines: slice, samples: slice) -> Array:
        """Score a part of a cube in Context Mode. The slices must give both their ends."""
        return self.detector.context_part(cube, lines, samples)

    def thresholds(self, mode: Mode, rate: float) -> Array:
        return self.detector.model.thresholds[mode].at(rate)

    def record(self, line: int, mode: Mode, rate: float, drift: float | None = None) -> StateRecord:
        """Describe the scoring from `line` on. `drift` is that of lines frozen by choice."""
        state, thresholds = self.state, self.thresholds(mode, rate).tolist()
        gains = [float(f"{gain:.6g}") for gain in state.gains.tolist()] if state else None
        drift = state.drift if state else None if self.warnings else drift
        warnings = self.warnings + drift_warnings(drift)
        return StateRecord(line, self.detector.model.id, rate, thresholds, gains, drift, warnings)


class AdaptedScorer(FrozenScorer):
    """Scores with one state. A pixel's score does not depend on what is scored along with it."""

    state: FlightState

    def __init__(self, detector: Detector, state: FlightState) -> None:
        self.detector, self.state, self._adapter = detector, state, adapter_of(detector.model)
        self.warnings = [FLOODED] if state.flagged > FLOOD_SHARE else []
        self._stage = self._adapter.second_stage(state)
        self._first_stage = detector.first_stage(state.gains, self._stage.start)

    def pixels(self, parts: Sequence[Array]) -> Array:
        scores, picked = self._first_stage(parts)
        rows, detector = scores.reshape(-1, scores.shape[2]), self.detector
        candidates = picked[0] if picked else self._stage.candidates(scores)
        for span in spans(len(candidates), CANDIDATES_AT_ONCE):
            chosen = candidates[span]
            if picked:
                spectra = detector.in_model_bands(picked[1][span])
            else:
                spectra = detector.pick(parts, *np.divmod(chosen, scores.shape[1]))
            rows[chosen] = self._stage(spectra * self.state.gains, rows[chosen])
        return scores

    def context(self, cube: Array, lines: slice, samples: slice) -> Array:
        detector, state = self.detector, self.state
        mode, stages = detector.adapted_context_mode, (self._adapter.student, self._stage)
        tiles = ScoredTiles(
            detector.model, mode, *stages, state.usual_score, state.tail_start, state.gains
        )
        return mode.score(cube, detector.pick, lines, samples, tiles)

    def thresholds(self, mode: Mode, rate: float) -> Array:
        return self.state.thresholds.at(rate)
