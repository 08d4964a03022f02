"""Sending batches of lines to the GPU on one CUDA stream, and collecting their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_runtime.backends.gpu.batches import Piece
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, Work

FLOATS = np.dtype(np.float32)
# The GPU reads a batch of up to this size straight from pinned host memory, which takes less time
# than starting a copy.
LEAST_COPIED_BYTES = 4096
# The CPU stages a piece of this size in about the time that it takes to start a copy of it.
LEAST_PIECE_BYTES = 1 << 15
MOST_GRAPHS = 256

# A BatchScorer puts the scoring of one batch on a stream. Its arguments are the address of the
# values, the address of the scores, the number of lines and the number of samples.
BatchScorer = Callable[[int, int, int, int], object]
Starter = Callable[[Sequence[Array]], None]  # takes an input's parts, and waits for nothing


@dataclass(frozen=True, eq=False)
class BatchLayout:
    """How a batch lies in the GPU's memory."""

    dtype: np.dtype[Any]
    bil: bool  # True for BIL interleave, False for BIP
    capacity: int  # pixels
    saturation: float
    ignore: float


class GpuQueue:
    """A CUDA stream and the buffers for one batch at a time.

    The GPU writes the scores straight into pinned host memory.
    """

    def __init__(
        self,
        gpu: Gpu,
        student: Student,
        layout: BatchLayout,
        scorer_for: Callable[[BatchLayout, Handle], BatchScorer],
        replayable: bool,
    ) -> None:
        """`replayable` says whether the scorer's work may be captured as a CUDA graph."""
        self.layout, self.pixel_bytes, self._gpu = (
            layout,
            student.bands * layout.dtype.itemsize,
            gpu,
        )
        size = layout.capacity * self.pixel_bytes
        self._axes = (0, 2, 1) if layout.bil else (0, 1, 2)
        self._stream, self._values = gpu.stream(), gpu.allocate(size)
        self._staged = gpu.pinned(size).view(layout.dtype)
        self._scores = gpu.pinned(layout.capacity * student.classes * FLOATS.itemsize).view(FLOATS)
        self._scorer, self._replayable = scorer_for(layout, self._stream), replayable
        self._graphs: dict[tuple[int, ...], Work | None] = {}
        self._busy = False

    def can_copy_directly(self, parts: Sequence[Array], batch: Sequence[Piece]) -> bool:
        """Return whether the batch can go to the GPU straight from the caller's memory."""
        least = LEAST_COPIED_BYTES if len(batch) == 1 else LEAST_PIECE_BYTES
        return all(
            lines.dtype == self.layout.dtype
            and lines.nbytes > least
            and lines.transpose(self._axes).flags.c_contiguous
            for lines in (piece.of(parts) for piece in batch)
        )

    def starter(self, parts: Sequence[Array], batch: Sequence[Piece], direct: bool) -> Starter:
        """Return a function that starts copying and scoring a batch. `finish` waits for it.

        The function takes `parts`, or any others with their type, shapes and strides. The batch
        goes through this queue's pinned buffer unless `direct` is set, which needs
        `can_copy_directly`.
        """
        pixels, samples = sum(piece.pixels for piece in batch), batch[0].of(parts).shape[1]
        send = self._direct_sender(parts, batch) if direct else self._staging_sender(parts, batch)
        copied = pixels * self.pixel_bytes > LEAST_COPIED_BYTES
        source = int(self._values) if copied else self._staged.ctypes.data
        key = source, self._scores.ctypes.data, pixels // samples, samples

        def start(parts: Sequence[Array]) -> None:
            self._claim()
            send(parts)
            if replay := self._graphs.get(key):
                replay()
            else:
                self._scorer(*key)
                self._capture_if_repeated(key)

        return start

    def finish(self, scores: Array) -> None:
        """Wait for the batch, and copy its scores into the flat array `scores`."""
        ready = self._scores[: len(scores)]
        self._gpu.wait(self._stream)
        scores[:], self._busy = ready, False

    def _claim(self) -> None:
        if self._busy:  # the last caller was interrupted
            self._gpu.wait(self._stream)
        self._busy = True

    def _direct_sender(self, parts: Sequence[Array], batch: Sequence[Piece]) -> Starter:
        """Return a function that starts one copy for each piece.

        Pieces that touch are not joined, because a copy must not span two pinned allocations.
        """
        copies, end = [], 0
        for piece in batch:
            lines = piece.of(parts)
            offset = lines.ctypes.data - parts[piece.part].ctypes.data
            copies.append((piece.part, offset, lines.nbytes, end))
            end += lines.nbytes

        def send(parts: Sequence[Array]) -> None:
            for part, offset, size, place in copies:
                address = parts[part].ctypes.data + offset
                self._gpu.copy(self._values, address, size, self._stream, place)

        return send

    def _staging_sender(self, parts: Sequence[Array], batch: Sequence[Piece]) -> Starter:
        """Return a function that joins the pieces in the pinned buffer, and starts one copy."""
        places, end = [], 0
        for piece in batch:
            stored = piece.of(parts).transpose(self._axes)
            place = self._staged[end : end + stored.size].reshape(stored.shape)
            places.append((place.transpose(self._axes), piece))
            end += stored.size
        address, size = self._staged.ctypes.data, end * self._staged.itemsize

        def send(parts: Sequence[Array]) -> None:
            with np.errstate(over="ignore"):
                for place, (part, lines, samples) in places:
                    place[...] = parts[part][lines, samples]
            if size > LEAST_COPIED_BYTES:
                self._gpu.copy(self._values, address, size, self._stream)

        return send

    def _capture_if_repeated(self, key: tuple[int, int, int, int]) -> None:
        """Capture a CUDA graph the second time that a batch with this key is scored.

        Making a graph costs more than one replay saves, so a batch that comes once gets none.
        """
        if key in self._graphs:
            self._graphs[key] = self._gpu.capture(partial(self._scorer, *key), self._stream)
        elif self._replayable:
            if len(self._graphs) == MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = None
