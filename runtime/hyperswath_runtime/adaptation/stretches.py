"""Dividing a flight into stretches of like ground, and choosing the blocks to fit a state on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.adaptation.blocks import Block, difference

# A sample comes from at most SOURCES blocks, which are spread over the latest LOOK_BACK.
SOURCES, LOOK_BACK = 8, 16
PERIOD = 48  # blocks between fits when nothing changes
CHANGE = 0.25  # the `difference` between two blocks' typical spectra that counts as a change
# Every CHECK_PERIOD blocks, a state is also fitted if their mean typical spectrum has moved by
# SHIFT from that of the blocks that the last state was fitted on.
CHECK_PERIOD, SHIFT = 8, 0.1
# Early in a flight each block is likely to show new ground, so these blocks bring a fit too.
EARLY_FITS = (0, 1, 2, 3, 5, 7, 15)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Usable blocks that show the same light and ground."""

    number: int  # of the latest block
    typical: Array  # of the latest block
    sources: tuple[Block, ...]  # those that the latest fit was made on
    # Its blocks, except those in which a change was seen. They may straddle it, so they serve once.
    settled: tuple[Block, ...]

    def takes(self, block: Block) -> bool:
        """Return whether a block shows no change, since the last block or since the last fit."""
        known = np.array([self.typical, self.sources[-1].typical])
        return bool(difference(block.typical, known).max() <= CHANGE)

    def extended(self, block: Block, number: int) -> "Stretch":
        settled, sources = (*self.settled, block), self.sources
        if number in EARLY_FITS or len(settled) in (1, 3) or self._passes(PERIOD, number):
            lately = settled[-LOOK_BACK:]
            sources = lately[:: -math.ceil(len(lately) / SOURCES)][::-1]
        elif self._passes(CHECK_PERIOD, number):
            lately = settled[-CHECK_PERIOD:]
            if difference(_mean_typical(lately), _mean_typical(sources)) > SHIFT:
                sources = lately
        return Stretch(number, block.typical, sources, settled)

    def _passes(self, period: int, number: int) -> bool:
        return (number + 1) // period > (self.number + 1) // period


def with_block(stretches: tuple[Stretch, ...], block: Block, number: int) -> tuple[Stretch, ...]:
    """Return the stretches once they have taken in the next block. The current one comes last.

    Ground that returns takes up its earlier stretch, and so needs no new fit.
    """
    if stretches and stretches[-1].takes(block):
        return (*stretches[:-1], stretches[-1].extended(block, number))
    for earlier in stretches[-2::-1]:
        if earlier.takes(block):
            others = (stretch for stretch in stretches if stretch is not earlier)
            return (*others, replace(earlier, typical=block.typical))
    return (*stretches, Stretch(number, block.typical, (block,), () if number else (block,)))


def _mean_typical(blocks: tuple[Block, ...]) -> Array:
    return np.asarray(np.mean([block.typical for block in blocks], 0))
