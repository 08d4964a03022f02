"""Giving each block its state.

A line's state depends on its own block and on up to REACH blocks before it, and on nothing else. So
a stream gets the same scores however it is cut into messages, and any strip of a file can be scored
on its own.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.adaptation.blocks import (
    LEAST_PIXELS,
    SAMPLE_PIXELS,
    Block,
    BlockSampler,
    probe_steps,
    shape_difference,
)
from hyperswath_runtime.adaptation.fitting import adapter_of
from hyperswath_runtime.adaptation.scorer import AdaptedScorer
from hyperswath_runtime.adaptation.stretches import CHANGE, LOOK_BACK, PERIOD, Stretch, with_block
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.threads import shared_cache

LAG = 2  # a state comes from blocks at least this far back, so it is fitted while scoring goes on
REACH = PERIOD + LOOK_BACK + LAG  # no state depends on a block further back than this
STATES_KEPT = 8
RETURN = 0.5  # the earlier ground is back if a probe differs from it this much less than from now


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

    def first_return(self, sampler: BlockSampler, lines: Array, top: int) -> int | None:
        """Return the first of these lines whose probe shows the change over, or None.

        `top` is the place of the first line in its block, and the result is such a place too.
        """
        if self.earlier_typical is None:
            return None
        down = probe_steps(lines.shape[1])[0]
        seen = sampler.probes(lines, first := -top % down)
        earlier, now = (shape_difference(seen, x) for x in (self.earlier_typical, self.typical))
        back = earlier < RETURN * now
        return top + first + down * int(back.argmax()) if back.any() else None


class Schedule:
    """Gives each block its plan. `block` returns the block with a number, or None."""

    def __init__(self, detector: Detector, block: Callable[[int], Block | None]) -> None:
        self._block, self._fitted = block, shared_cache(partial(_fit, detector), STATES_KEPT)
        self._local = threading.local()

    def plan(self, number: int, lag: int) -> Plan | None:
        """Return a plan from blocks at least `lag` before this one, or None if there is none.

        A block takes the first plan that there is for a lag of LAG, then less, down to 0. Nearer
        blocks thus serve only at the start of a flight, or after many blocks of no use.
        """
        if lag == LAG == number:  # the first block alone is too little to go on for a third time
            return None
        if not (stretches := self._stretches(number - lag)):
            return None
        *before, now = stretches
        if not (scorer := self._fitted(now.sources)):
            return None
        others = [x for x in before[::-1] if shape_difference(x.typical, now.typical) > CHANGE]
        if not (earlier := max(others, key=lambda x: len(x.settled), default=None)):
            return Plan(scorer, now.typical, None, lambda: None)
        return Plan(scorer, now.typical, earlier.typical, partial(self._fitted, earlier.sources))

    def _stretches(self, newest: int) -> tuple[Stretch, ...]:
        """Return the stretches of the blocks up to `newest`, from `first_needed` on.

        Each thread keeps the steps of its last call, which the next call nearly always repeats.
        """
        known, steps, stretches = getattr(self._local, "steps", {}), {}, tuple[Stretch, ...]()
        for number in range(first_needed(newest), newest + 1):
            if block := self._block(number):
                step = stretches, block
                stretches = steps[step] = known.get(step) or with_block(stretches, block, number)
        self._local.steps = steps
        return stretches


def first_needed(newest: int) -> int:
    """Return the first block that a plan from the blocks up to `newest` depends on."""
    return max(0, (newest + 1) // PERIOD * PERIOD - LOOK_BACK)


def _fit(detector: Detector, blocks: tuple[Block, ...]) -> AdaptedScorer | None:
    sample = np.concatenate([block.spectra(SAMPLE_PIXELS // len(blocks)) for block in blocks])
    state = adapter_of(detector.model).fit(sample) if len(sample) >= LEAST_PIXELS // 2 else None
    return AdaptedScorer(detector, state) if state else None
