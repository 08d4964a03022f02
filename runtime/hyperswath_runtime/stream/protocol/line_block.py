"""Consecutive lines of a stream, with their times and position fixes."""

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.stream.protocol.wire import Fix

SMALL_BYTES = 64 << 10  # a block under this costs less to copy than to handle on its own


class LineBlock(msgspec.Struct, frozen=True):
    """Consecutive lines. `cube` is usually a view of the ZeroMQ frame that they arrived in."""

    line: int  # the number of the first line
    cube: Array
    times: list[float]
    nav: list[Fix | None] | None
    arrived: float  # from `time.monotonic`

    @property
    def stop(self) -> int:
        return self.line + len(self.cube)

    @property
    def fixes(self) -> list[Fix | None]:
        return self.nav or [None] * len(self.times)

    def __getitem__(self, span: slice) -> "LineBlock":
        first, nav = self.line + span.indices(len(self.cube))[0], self.nav and self.nav[span]
        return LineBlock(first, self.cube[span], self.times[span], nav, self.arrived)


def join_small_blocks(blocks: list[LineBlock]) -> list[LineBlock]:
    """Return the same lines, with each series of consecutive small blocks copied into one."""
    groups: list[list[LineBlock]] = []
    joinable_line = None
    for block in blocks:
        small = block.cube.nbytes < SMALL_BYTES
        if small and block.line == joinable_line:
            groups[-1].append(block)
        else:
            groups.append([block])
        joinable_line = block.stop if small else None
    return [_join(group) if len(group) > 1 else group[0] for group in groups]


def _join(blocks: list[LineBlock]) -> LineBlock:
    times = [moment for block in blocks for moment in block.times]
    nav = (
        [fix for block in blocks for fix in block.fixes]
        if any(block.nav for block in blocks)
        else None
    )
    cube = np.concatenate([block.cube for block in blocks])
    return LineBlock(blocks[0].line, cube, times, nav, blocks[0].arrived)
