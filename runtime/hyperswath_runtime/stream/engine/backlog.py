"""Lines that wait to be scored."""

from collections import deque
from collections.abc import Iterator

from hyperswath_runtime.backends.base import BATCH_PIXELS
from hyperswath_runtime.stream.protocol.line_block import (
    LineBlock,
    join_small_blocks,
)

FILL_S = 0.004  # the longest that a line waits for its batch to fill
# When several batches wait, up to this many are taken together, which costs less for each pixel.
MOST_BATCHES = 4
MAX_AGE_S = 0.25
MAX_BYTES = 64 << 20


class Backlog:
    """A queue of lines that hands them out in batches, and can drop those that wait too long."""

    def __init__(self, samples: int, line_bytes: int) -> None:
        self.batch_lines = max(1, BATCH_PIXELS // samples)
        self.most_taken = max(
            self.batch_lines, min(MOST_BATCHES * self.batch_lines, MAX_BYTES // 2 // line_bytes)
        )
        self.max_lines = max(self.batch_lines, MAX_BYTES // line_bytes)
        self.lines = 0
        self._blocks: deque[LineBlock] = deque()
        self._aged_from = 0.0  # time before this does not count towards a line's age

    def __iter__(self) -> Iterator[LineBlock]:
        return iter(self._blocks)

    @property
    def oldest(self) -> LineBlock:
        return self._blocks[0]

    def reset_ages(self, now: float) -> None:
        """Count every line as new, because it has been held on purpose."""
        self._aged_from = now

    def add(self, block: LineBlock) -> None:
        self._blocks.append(block)
        self.lines += len(block.cube)

    @property
    def is_full(self) -> bool:
        """True if at least one whole batch is waiting."""
        return self.lines >= self.batch_lines

    def due_in(self, now: float) -> float:
        """Return the seconds until the next batch should be taken."""
        if self.is_full:
            return 0.0
        return self._blocks[0].arrived + FILL_S - now if self._blocks else float("inf")

    def take(self, stop: int | None = None) -> list[LineBlock]:
        """Remove and return the oldest consecutive lines, up to `most_taken` and before `stop`."""
        most = self.most_taken if stop is None else min(self.most_taken, stop - self.oldest.line)
        batch, room = list[LineBlock](), most
        while room and self._blocks and (not batch or self._blocks[0].line == batch[-1].stop):
            block = self._blocks.popleft()
            if len(block.cube) > room:
                self._blocks.appendleft(block[room:])
                block = block[:room]
            batch.append(block)
            room -= len(block.cube)
        self.lines -= most - room
        return join_small_blocks(batch)

    def shed(self, now: float) -> list[range]:
        """Drop the oldest lines while there are too many or they are too old.

        Returns the ranges of line numbers that were dropped.
        """
        dropped: list[range] = []
        while self._blocks and (
            self.lines > self.max_lines
            or now - max(self.oldest.arrived, self._aged_from) > MAX_AGE_S
        ):
            block = self._blocks.popleft()
            self.lines -= len(block.cube)
            extends_last = dropped and dropped[-1].stop == block.line
            dropped.append(range(dropped.pop().start if extends_last else block.line, block.stop))
        return dropped
