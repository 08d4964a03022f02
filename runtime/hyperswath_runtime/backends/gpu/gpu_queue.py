"""Sending batches of lines to the GPU on one CUDA stream, and collecting their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, Work

FLOATS = np.dtype(np.float32)
# The GPU reads a batch of up to this size straight from pinned host memory, which takes less time
# than starting a copy.
LEAST_COPIED_BYTES = 4096
MOST_GRAPHS = 256

# A BatchScorer puts the scoring of one batch on a stream. Its arguments are the address of the
# values, the address of the scores, the number of lines and the number of samples.
BatchScorer = Callable[[int, int, int, int], object]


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
        self._addresses = int(self._values), self._scores.ctypes.data
        self._scorer, self._replayable = scorer_for(layout, self._stream), replayable
        self._graphs: dict[tuple[int, ...], Work | None] = {}
        self._busy = False
        # The last batch's address, size in bytes and CUDA graph. This is None unless the batch was
        # copied straight from the caller's memory and scored by replaying a graph.
        self.sent: tuple[int, int, Work] | None = None

    def can_copy_directly(self, batch: Sequence[Array]) -> bool:
        """Return whether the batch can go to the GPU straight from the caller's memory."""
        first = batch[0]
        return (
            len(batch) == 1
            and first.dtype == self.layout.dtype
            and first.nbytes > LEAST_COPIED_BYTES
            and first.transpose(self._axes).flags.c_contiguous
        )

    def start(self, batch: Sequence[Array], stage: bool) -> None:
        """Start copying and scoring a batch. `finish` waits for the result.

        `stage` forces the batch through this queue's pinned buffer. Concurrent threads need that,
        because the driver's own staging buffer serves only one thread at a time.
        """
        self._claim()
        # The copy takes longest, so it goes first and the rest of this happens while it runs.
        stage, self.sent = stage or not self.can_copy_directly(batch), None
        values = self._stage(batch) if stage else batch[0]
        address, (source, scores) = values.ctypes.data, self._addresses
        if values.nbytes > LEAST_COPIED_BYTES:
            self._gpu.copy(self._values, address, values.nbytes, self._stream)
        else:
            source = address
        key = source, scores, sum(map(len, batch)), batch[0].shape[1]
        if replay := self._graphs.get(key):
            replay()
            self.sent = None if stage else (address, values.nbytes, replay)
        else:
            self._scorer(*key)
            self._capture_if_repeated(key)

    def repeat(self, address: int) -> None:
        """Start the batch at `address`, which must be laid out like the one in `sent`."""
        assert self.sent
        self._claim()
        _, size, replay = self.sent
        self._gpu.copy(self._values, address, size, self._stream)
        replay()

    def finish(self, scores: Array) -> None:
        """Wait for the batch, and copy its scores into the flat array `scores`."""
        ready = self._scores[: len(scores)]
        self._gpu.wait(self._stream)
        scores[:], self._busy = ready, False

    def _claim(self) -> None:
        if self._busy:  # the last caller was interrupted
            self._gpu.wait(self._stream)
        self._busy = True

    def _stage(self, batch: Sequence[Array]) -> Array:
        """Copy the batch into the pinned buffer, and return the part that it fills."""
        end = 0
        with np.errstate(over="ignore"):
            for lines in batch:
                piece = lines.transpose(self._axes)
                self._staged[end : end + piece.size].reshape(piece.shape)[...] = piece
                end += piece.size
        return self._staged[:end]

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
