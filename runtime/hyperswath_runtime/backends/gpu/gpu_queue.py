"""One stream's way from lines in host memory to the GPU, and for their scores back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, Work

FLOATS = np.dtype(np.float32)
LEAST_COPIED_BYTES = 4096  # fewer are read over the bus sooner than a copy starts
MOST_GRAPHS = 256

# Puts one batch on a stream, given the addresses of its values and scores, its lines and samples.
BatchScorer = Callable[[int, int, int, int], object]


@dataclass(frozen=True, eq=False)
class BatchLayout:
    """How a batch lies in the GPU's memory."""

    dtype: np.dtype[Any]
    bil: bool  # else BIP
    capacity: int  # pixels
    saturation: float
    ignore: float


class GpuQueue:
    """A stream and its buffers. The GPU writes the scores straight into pinned memory."""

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
        self._places = int(self._values), self._scores.ctypes.data
        self._scorer, self._replayable = scorer_for(layout, self._stream), replayable
        self._graphs: dict[tuple[int, ...], Work | None] = {}
        self._busy = False
        # The last batch's address, bytes and graph, if it went straight from the caller.
        self.sent: tuple[int, int, Work] | None = None

    def takes_as_it_is(self, batch: Sequence[Array]) -> bool:
        first = batch[0]
        return (
            len(batch) == 1
            and first.dtype == self.layout.dtype
            and first.nbytes > LEAST_COPIED_BYTES
            and first.transpose(self._axes).flags.c_contiguous
        )

    def start(self, batch: Sequence[Array], stage: bool) -> None:
        """With `stage` it goes through our pinned buffer: the driver's serves one thread only."""
        self._claim()
        # The copy takes longest, so it goes first and the rest of this happens while it runs.
        stage, self.sent = stage or not self.takes_as_it_is(batch), None
        values = self._stage(batch) if stage else batch[0]
        address, (there, scores) = values.ctypes.data, self._places
        if values.nbytes > LEAST_COPIED_BYTES:
            self._gpu.copy(self._values, address, values.nbytes, self._stream)
        else:
            there = address
        key = there, scores, sum(map(len, batch)), batch[0].shape[1]
        if replay := self._graphs.get(key):
            replay()
            self.sent = None if stage else (address, values.nbytes, replay)
        else:
            self._scorer(*key)
            self._remember(key)

    def repeat(self, address: int) -> None:
        """`start`, for a batch like the one that was `sent`."""
        assert self.sent
        self._claim()
        _, size, replay = self.sent
        self._gpu.copy(self._values, address, size, self._stream)
        replay()

    def finish(self, scores: Array) -> None:
        """Fill this flat array with the batch's scores."""
        ready = self._scores[: len(scores)]
        self._gpu.wait(self._stream)
        scores[:], self._busy = ready, False

    def _claim(self) -> None:
        if self._busy:  # the last caller was interrupted
            self._gpu.wait(self._stream)
        self._busy = True

    def _stage(self, batch: Sequence[Array]) -> Array:
        end = 0
        with np.errstate(over="ignore"):
            for lines in batch:
                piece = lines.transpose(self._axes)
                self._staged[end : end + piece.size].reshape(piece.shape)[...] = piece
                end += piece.size
        return self._staged[:end]

    def _remember(self, key: tuple[int, int, int, int]) -> None:
        """A graph costs more to make than one replay saves, so only a repeated batch gets one."""
        if key in self._graphs:
            self._graphs[key] = self._gpu.capture(partial(self._scorer, *key), self._stream)
        elif self._replayable:
            if len(self._graphs) == MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = None
