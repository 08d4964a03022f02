"""Choosing the blocks that each block's state is fitted on.

A line's state depends on a few blocks before it and on its own block, and on nothing else. So a
stream gets the same scores however it is cut into messages, and any strip of a file can be scored
on its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.adaptation.blocks import (
    SAMPLE_PIXELS,
    Block,
    difference,
    median_spectra,
    probe_steps,
    shape_difference,
)
from hyperswath_runtime.adaptation.fitting import adapter_of
from hyperswath_runtime.adaptation.scorer import AdaptedScorer
from hyperswath_runtime.detector import Detector

LAG = 2  # a state comes from blocks at least this far back, so it is fitted while scoring goes on
PERIOD = 8  # blocks between fits when nothing changes, and the most that one sample comes from
REACH = 2 * PERIOD + LAG  # no state depends on a block further back than this
CHANGE = 0.25  # the `difference` between two blocks' typical spectra that counts as a change
RETURN = 0.5  # the earlier ground is back if a probe differs from it this much less than from now


@dataclass
class Stretch:
    """Usable blocks with no change between them."""

    typical: Array  # of the latest block
    sources: list[Block]  # those that the latest fit was made on
    # Its blocks, except one in which a change was seen. That may straddle it, so it serves once.
    settled: list[Block]

    def ends_at(self, typical: Array) -> bool:
        """Return whether a block shows a change, since the last block or since the last fit."""
        fitted = self.sources[-1].typical
        assert fitted is not None
        return bool(difference(typical, np.stack([self.typical, fitted])).max() > CHANGE)


@dataclass(frozen=True, eq=False)
class Plan:
    """How one block is scored.

    If the ground has changed lately, the change may end at any line, as a cloud or a lake does.
    From the first probe that shows this, the block gets the state from before it. Probes are judged
    by their shape, because a dark field would pass for the end of a brighter exposure.
    """

    scorer: AdaptedScorer
    typical: Array
    earlier_typical: Array | None
    earlier_scorer: Callable[[], AdaptedScorer | None]

    def first_return(self, probes: Array, samples: int) -> int | None:
        """Return the index of the first of (probes, pixels, bands) that shows the change over."""
        if self.earlier_typical is None or not len(probes):
            return None
        across = slice(None, None, probe_steps(samples)[1])
        seen = median_spectra(self.scorer.detector.calibrated(probes, across))
        earlier, now = (shape_difference(seen, x) for x in (self.earlier_typical, self.typical))
        back = earlier < RETURN * now
        return int(back.argmax()) if back.any() else None


class Schedule:
    """Gives each block its plan. `block` returns the block with a number, or None."""

    def __init__(self, detector: Detector, block: Callable[[int], Block | None]) -> None:
        self._block, self._fitted = block, lru_cache(8)(partial(_fit, detector))

    def plan(self, number: int, lag: int) -> Plan | None:
        """Return a plan from blocks at least `lag` before this one, or None if there is none.

        A block takes the first plan that there is for a lag of LAG, then less, down to 0. Nearer
        blocks thus serve only at the start of a flight, or after many blocks of no use.
        """
        if lag == LAG == number:  # the first block alone is too little to go on for a third time
            return None
        if not (stretches := self._stretches(range(max(0, number - REACH), number - lag + 1))):
            return None
        now = stretches.pop()
        if not (scorer := self._fitted(tuple(now.sources))):
            return None
        others = [x for x in stretches[::-1] if shape_difference(x.typical, now.typical) > CHANGE]
        if not (earlier := max(others, key=lambda x: len(x.settled), default=None)):
            return Plan(scorer, now.typical, None, lambda: None)
        return Plan(
            scorer, now.typical, earlier.typical, partial(self._fitted, tuple(earlier.sources))
        )

    def _stretches(self, numbers: range) -> list[Stretch]:
        stretches, last_number = list[Stretch](), 0
        for number in numbers:
            if (block := self._block(number)) is None or block.typical is None:
                continue
            if not stretches or stretches[-1].ends_at(block.typical):
                stretches.append(Stretch(block.typical, [block], [] if number else [block]))
            else:
                stretch = stretches[-1]
                stretch.typical = block.typical
                stretch.settled.append(block)
                due = (number + 1) // PERIOD > (last_number + 1) // PERIOD
                # Early in a flight, each block is likely to show ground that is new.
                if due or number < PERIOD or len(stretch.settled) in (1, 3):
                    stretch.sources = stretch.settled[-PERIOD:]
            last_number = number
        return stretches


def _fit(detector: Detector, blocks: tuple[Block, ...]) -> AdaptedScorer | None:
    sample = np.concatenate([block.spectra(SAMPLE_PIXELS // len(blocks)) for block in blocks])
    state = adapter_of(detector.model).fit(sample)
    return AdaptedScorer(detector, state) if state else None
