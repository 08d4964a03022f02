"""`Flight`, which scores a whole cube as `hyperswath detect` does."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Mode
from hyperswath_runtime.adaptation.blocks import (
    Block,
    BlockSampler,
    block_lines,
)
from hyperswath_runtime.adaptation.schedule import LAG, REACH, Schedule
from hyperswath_runtime.adaptation.scorer import FrozenScorer
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.threads import shared_cache

BLOCKS_KEPT = 16 * REACH  # enough for many threads that each score another part of the cube


class Flight:
    """A (lines, samples, bands) cube, with a detector that adapts to it from line to line.

    If `frozen` is true, or the model cannot adapt, the scores are the detector's own. Threads may
    share a flight.
    """

    def __init__(self, detector: Detector, cube: Any, frozen: bool = False) -> None:
        self.detector, self.cube = detector, np.asarray(cube)
        detector.check(self.cube.shape, self.cube.dtype)
        self.adapts = bool(detector.model.adaptation) and not frozen and self.cube.size > 0
        self._frozen = FrozenScorer(detector, by_choice=not self.adapts)
        if self.adapts:
            self._sampler = BlockSampler(detector)
            block = shared_cache(partial(_block, self._sampler, self.cube), BLOCKS_KEPT)
            self._schedule = Schedule(detector, block)

    def score(self, mode: Mode = "pixel", false_alarm_rate: float = 1e-4) -> tuple[Array, Array]:
        """Return the scores, (lines, samples, classes), and each line's thresholds.

        The thresholds are (lines, 1, classes), so `scores > thresholds` marks the targets.
        """
        self.detector.check_level(self.cube)
        lines, samples, classes = *self.cube.shape[:2], len(self.detector.classes)
        scores, thresholds = (np.empty((lines, n, classes), np.float32) for n in (samples, 1))
        for span, scorer, values in self.periods(slice(0, lines), mode):
            scores[span], thresholds[span] = values, scorer.thresholds(mode, false_alarm_rate)
        return scores, thresholds

    def periods(self, lines: slice, mode: Mode) -> Iterator[tuple[slice, FrozenScorer, Array]]:
        """Yield each range of these lines that shares a state, with its scorer and its scores."""
        for span, scorer in self.scorers(lines):
            if mode == "pixel":
                yield span, scorer, scorer.pixels([self.cube[span]])
            else:
                yield span, scorer, scorer.context(self.cube, span, slice(0, self.cube.shape[1]))

    def scorers(self, lines: slice) -> Iterator[tuple[slice, FrozenScorer]]:
        """Yield each range of these lines that shares a state, with its scorer."""
        if not self.adapts:
            yield lines, self._frozen
            return
        height = block_lines(self.cube.shape[1])
        numbers = range(lines.start // height, -(-lines.stop // height))
        parts = (
            (max(first, lines.start), min(stop, lines.stop), scorer)
            for number in numbers
            for first, stop, scorer in self._parts(number, height)
        )
        for scorer, group in groupby((x for x in parts if x[0] < x[1]), itemgetter(2)):
            same = list(group)
            yield slice(same[0][0], same[-1][1]), scorer

    def _parts(self, number: int, height: int) -> list[tuple[int, int, FrozenScorer]]:
        """Return the first line, the end and the scorer of each part of a block."""
        top, stop = number * height, (number + 1) * height
        plans = (self._schedule.plan(number, lag) for lag in range(LAG, -1, -1))
        if not (plan := next(filter(None, plans), None)):
            return [(top, stop, self._frozen)]
        back = plan.first_return(self._sampler, self.cube[top:stop], 0)
        if back is None or not (earlier := plan.earlier_scorer()):
            return [(top, stop, plan.scorer)]
        return [(top, top + back, plan.scorer), (top + back, stop, earlier)]


def _block(sampler: BlockSampler, cube: Array, number: int) -> Block | None:
    height = block_lines(cube.shape[1])
    part = cube[number * height :][:height]

    def find(lines: Array) -> tuple[list[Array], Array]:
        return [part], lines

    return sampler.block((len(part), part.shape[1]), find, find)
