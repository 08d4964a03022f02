"""The latest lines of one array, for one writer and any number of readers."""

from collections.abc import Iterator

import numpy as np

from hyperswath_core.arrays import Array

NEVER = 1 << 62  # later than any line


class LineRing:
    """Line `n` lies in slot `n % capacity`. Lines are written in order, and may skip.

    There is no lock, so no reader can hold the writer up. The writer gives lines up before it
    overwrites them, and a reader asks `has_lost` after it has copied.
    """

    def __init__(self, memory: Array, like: Array, capacity: int, origin: int) -> None:
        """Slots lie in those bytes, with the shape, type and order of the lines of `like`."""
        self.capacity = capacity
        self.origin = self.first = self.stop = origin
        _, samples, bands = like.shape
        values = memory[: capacity * like[0].nbytes].view(like.dtype)
        self._slots = (
            values.reshape(capacity, bands, samples).transpose(0, 2, 1)
            if like.strides[1] < like.strides[2]
            else values.reshape(capacity, samples, bands)
        )
        self._held = np.full(capacity, -1)

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._held.nbytes

    def write(self, first: int, lines: Array) -> None:
        self.first = max(self.first, first + len(lines) - self.capacity)
        numbers = np.arange(first, first + len(lines))
        for rows, slots in self._pieces(range(first, first + len(lines))):
            self._slots[slots] = lines[rows]
            self._held[slots] = numbers[rows]
        self.stop = first + len(lines)

    def give_up(self) -> None:
        """Before its memory goes to another ring."""
        self.first = NEVER

    def holds(self, lines: range) -> Array:
        numbers = np.arange(lines.start, lines.stop, lines.step)
        return np.asarray(self._held[numbers % self.capacity] == numbers)

    def missing(self, lines: range) -> list[range]:
        edges = np.flatnonzero(np.diff(~self.holds(lines), prepend=False, append=False))
        return [range(*ends) for ends in (lines.start + edges).reshape(-1, 2).tolist()]

    def read(
        self, lines: range, samples: slice, bands: slice | Array = slice(None), blank: float = 0
    ) -> Array:
        """A copy, with `blank` in the lines that are missing."""
        part = self._slots[:, samples]
        like = part[:2, :, bands]
        copy = np.empty_like(like, shape=(len(lines), *like.shape[1:]))
        missing = ~self.holds(lines)
        for rows, slots in self._pieces(lines):
            copy[rows] = part[slots][..., bands]
        copy[missing] = blank
        return copy

    def has_lost(self, lines: range) -> bool:
        """Whether some of these lines have been given up."""
        return max(lines.start, self.origin) < min(self.first, lines.stop)

    def _pieces(self, lines: range) -> Iterator[tuple[slice, slice]]:
        """Positions among these lines, and their slots, for each time round the ring."""
        done = 0
        while done < len(lines):
            slots = range(lines[done] % self.capacity, self.capacity, lines.step)
            slots = slots[: len(lines) - done]
            yield slice(done, done + len(slots)), slice(slots.start, slots.stop, slots.step)
            done += len(slots)
