"""Adapting to a stream. States are fitted on another thread while scoring goes on."""

from bisect import bisect
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.adaptation.blocks import Block, BlockSampler, block_lines, sampled_lines
from hyperswath_runtime.adaptation.schedule import LAG, REACH, Plan, Schedule
from hyperswath_runtime.adaptation.scorer import AdaptedScorer, FrozenScorer
from hyperswath_runtime.detector import Detector

Piece = tuple[int, Array]  # consecutive lines of one block, after the number of the first within it


@dataclass
class UnscoredBlock:
    """A block that has lines still to be scored."""

    plans: list[Future[Plan | None]] = field(default_factory=list)  # for each lag, from LAG down
    unprobed: list[Piece] = field(default_factory=list)
    returned: tuple[int, AdaptedScorer] | None = None  # the line where an earlier state is back


class LiveAdaptation:
    """Takes a stream's lines as they arrive, and gives the scorer that `Flight` would for each.

    Blocks are counted from `first_line`. A line that never arrives counts as invalid.
    """

    def __init__(self, detector: Detector, samples: int, first_line: int) -> None:
        self._first_line, self._height = first_line, block_lines(samples)
        self._frozen = FrozenScorer(detector, by_choice=False)
        self._filling, self._pieces = -1, list[Piece]()  # the newest block, and its lines so far
        self._scoring = 0  # earlier blocks have been scored or dropped, and need no plan
        self._sampler, self._unscored = BlockSampler(detector), dict[int, UnscoredBlock]()
        # Only the worker adds or removes blocks. It does its jobs in order, so each finds the
        # blocks that it needs.
        self._worker = ThreadPoolExecutor(1, "hyperswath-adaptation")
        self._blocks: dict[int, Block | None] = {}
        self._sampled_lines: dict[int, Array] = {}
        self._schedule = Schedule(detector, self._blocks.get)

    def add(self, line: int, cube: Array) -> None:
        """Take lines that come after all the earlier ones."""
        while len(cube):
            number, row = divmod(line - self._first_line, self._height)
            if number != self._filling:
                self._complete(self._height)
                self._filling = number
                self._plan(number, LAG - 1)
                self._plan(number + 1, LAG)
            piece, cube = cube[: self._height - row], cube[self._height - row :]
            self._pieces.append((row, piece))
            self._unscored[number].unprobed.append((row, piece))
            line += len(piece)
            if row + len(piece) == self._height:
                self._complete(self._height)

    def end(self, stop: int) -> None:
        """Note that no line from `stop` on will come."""
        self._complete(min(self._height, stop - self._first_line - self._filling * self._height))
        self._worker.shutdown(wait=False)

    def wait_for_scorer(self, line: int) -> tuple[FrozenScorer, int] | None:
        """Return the scorer for a line that has arrived, and the line that it serves up to.

        Return None if the line must be held for the rest of its block. This waits for a fit that is
        under way. Earlier blocks' lines must not be asked for later.
        """
        number = (line - self._first_line) // self._height
        self._scoring = number
        while (oldest := next(iter(self._unscored))) < number:
            del self._unscored[oldest]
        block, stop = self._unscored[number], self._first_line + (number + 1) * self._height
        if not (plan := next(filter(None, map(Future.result, block.plans)), None)):
            return (self._frozen, stop) if len(block.plans) > LAG else None
        pieces, block.unprobed = block.unprobed, []
        for row, piece in pieces if plan.earlier_typical is not None else ():
            back = None if block.returned else plan.first_return(self._sampler, piece, row)
            if back is not None and (earlier := plan.earlier_scorer()):
                block.returned = stop - self._height + back, earlier
        if not block.returned:
            return plan.scorer, stop
        first, earlier = block.returned
        return (plan.scorer, first) if line < first else (earlier, stop)

    def stop_holding(self) -> None:
        """Give the newest block a scorer from as much of it as has arrived."""
        if self._pieces:
            row, piece = self._pieces[-1]
            self._worker.submit(self._keep, self._filling, list(self._pieces), row + len(piece))
            self._plan(self._filling, 0)

    def _complete(self, lines: int) -> None:
        if pieces := self._pieces:
            self._pieces = []
            self._worker.submit(self._keep, self._filling, pieces, lines)
            self._plan(self._filling, 0)

    def _plan(self, number: int, least_lag: int) -> None:
        """Queue the search for a block's plan at each lag down to `least_lag`."""
        plans = self._unscored.setdefault(number, UnscoredBlock()).plans
        for lag in range(LAG - len(plans), least_lag - 1, -1):
            plans.append(self._worker.submit(self._find, number, lag, list(plans)))

    def _find(self, number: int, lag: int, earlier: list[Future[Plan | None]]) -> Plan | None:
        if number < self._scoring or any(map(Future.result, earlier)):
            return None
        return self._schedule.plan(number, lag)

    def _keep(self, number: int, pieces: list[Piece], height: int) -> None:
        """Copy a block's sampled lines, and forget the blocks that are out of reach."""
        rows, parts = zip(*pieces, strict=True)
        shape = height, parts[0].shape[1]
        arrived = np.concatenate([row + np.arange(len(part)) for row, part in pieces])
        in_parts, wanted = _places(arrived, height), sampled_lines(*shape)
        sampled = wanted[in_parts[wanted] >= 0]
        # The copy has the memory order of the frames, so that no line has to be transposed.
        kept = np.empty_like(parts[0], shape=(max(1, len(sampled)), *parts[0].shape[1:]))
        for copy, line in zip(kept, sampled.tolist(), strict=False):
            k = bisect(rows, line) - 1
            copy[...] = parts[k][line - rows[k]]
        # A block can outlive its lines in the schedule's caches, so it must not hold them itself.
        (copies := self._sampled_lines)[number] = kept
        in_copy = _places(sampled, height)
        self._blocks[number] = self._sampler.block(
            shape,
            lambda lines: (parts, in_parts[lines]),
            lambda lines: ([copies[number]], in_copy[lines]),
        )
        # Scoring may be far behind, and may still ask for an earlier state of its own block's plan.
        oldest_needed = min(number, self._scoring) - REACH
        for old in [old for old in self._blocks if old < oldest_needed]:
            del self._blocks[old], self._sampled_lines[old]


def _places(lines: Array, height: int) -> Array:
    """Return the index in `lines` of each line of a block, or -1 for one that is not among them."""
    places = np.full(height, -1)
    places[lines] = np.arange(len(lines))
    return places
