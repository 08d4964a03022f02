"""A ring buffer of lines, for one writer and any number of readers."""

from collections.abc import Iterator

import numpy as np

from hyperswath_core.arrays import Array

NEVER = 1 << 62  # later than any line


class LineRing:
    """A ring buffer that keeps line `n` in slot `n % capacity`.

    Lines are written in order, and may have gaps. The ring holds the lines from `first` up to
    `stop`, and `origin` is the line at which it began.

    There is no lock, so no reader can delay the writer. Instead, the writer advances `first` before
    it overwrites any lines, and a reader must call `has_lost` after it has copied them.
    """

    def __init__(self, memory: Array, like: Array, capacity: int, origin: int) -> None:
        """Place the slots in `memory`, with the line shape, type and memory order of `like`."""
        self.capacity = capacity
        self.origin = self.first = self.stop = origin
        _, samples, bands = like.shape
        values = memory[: capacity * like[0].nbytes].view(like.dtype)
        self._slots = (
            values.reshape(capacity, bands, samples).transpose(0, 2, 1)
            if like.strides[1] < like.strides[2]
            else values.reshape(capacity, samples, bands)
        )
        self._line_in_slot = np.full(capacity, -1)

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._line_in_slot.nbytes

    def write(self, first: int, lines: Array) -> None:
        self.first = max(self.first, first + len(lines) - self.capacity)
        numbers = np.arange(first, first + len(lines))
        for rows, slots in self._pieces(range(first, first + len(lines))):
            self._slots[slots] = lines[rows]
            self._line_in_slot[slots] = numbers[rows]
        self.stop = first + len(lines)

    def invalidate(self) -> None:
        """Mark every line as lost. Call this before the memory is handed to another ring."""
        self.first = NEVER

    def holds(self, lines: range) -> Array:
        """Return a mask of which of these lines are in their slots."""
        numbers = np.arange(lines.start, lines.stop, lines.step)
        return np.asarray(self._line_in_slot[numbers % self.capacity] == numbers)

    def missing(self, lines: range) -> list[range]:
        """Return the ranges of these lines that are not in their slots."""
        edges = np.flatnonzero(np.diff(~self.holds(lines), prepend=False, append=False))
        return [range(*ends) for ends in (lines.start + edges).reshape(-1, 2).tolist()]

    def read(
        self, lines: range, samples: slice, bands: slice | Array = slice(None), blank: float = 0
    ) -> Array:
        """Return a copy of these lines, with the missing ones filled with `blank`."""
        part = self._slots[:, samples]
        like = part[:2, :, bands]
        copy = np.empty_like(like, shape=(len(lines), *like.shape[1:]))
        missing = ~self.holds(lines)
        for rows, slots in self._pieces(lines):
            copy[rows] = part[slots][..., bands]
        copy[missing] = blank
        return copy

    def has_lost(self, lines: range) -> bool:
        """Return whether any of these lines has been overwritten, or is about to be."""
        return max(lines.start, self.origin) < min(self.first, lines.stop)

    def _pieces(self, lines: range) -> Iterator[tuple[slice, slice]]:
        """Split `lines` where the ring wraps. Yield each piece's indices in `lines` and slots."""
        done = 0
        while done < len(lines):
            slots = range(lines[done] % self.capacity, self.capacity, lines.step)
            slots = slots[: len(lines) - done]
            yield slice(done, done + len(slots)), slice(slots.start, slots.stop, slots.step)
            done += len(slots)
