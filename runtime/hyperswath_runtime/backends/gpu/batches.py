"""Cutting an input's parts into batches that fit the GPU's buffers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hyperswath_core.arrays import Array, spans


class Piece(NamedTuple):
    """Consecutive pixels of one part. It holds no data, so it serves any input of that shape."""

    part: int
    lines: slice
    samples: slice

    def of(self, parts: Sequence[Array]) -> Array:
        return parts[self.part][self.lines, self.samples]

    @property
    def pixels(self) -> int:
        return int((self.lines.stop - self.lines.start) * (self.samples.stop - self.samples.start))


def split_into_batches(parts: Sequence[Array], capacity: int) -> Iterator[list[Piece]]:
    """Yield the pixels in order, in batches of at most `capacity` pixels.

    The pieces of a batch have one width.
    """
    samples = parts[0].shape[1]
    if samples > capacity:
        for index, part in enumerate(parts):
            for line in spans(len(part), 1):
                yield from ([Piece(index, line, span)] for span in spans(samples, capacity))
        return
    lines_per_batch = capacity // samples
    batch, room = list[Piece](), lines_per_batch
    for index, part in enumerate(parts):
        first = 0
        while taken := min(room, len(part) - first):
            batch.append(Piece(index, slice(first, first + taken), slice(0, samples)))
            first, room = first + taken, room - taken
            if not room:
                yield batch
                batch, room = [], lines_per_batch
    if batch:
        yield batch
