"""One stream's way from lines in host memory to the GPU, and for their scores back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.gpu.driver import Work

if TYPE_CHECKING:
    from hyperswath_runtime.backends.gpu.backend import GpuBackend

COUNTS, FLOATS = np.dtype(np.uint16), np.dtype(np.float32)
LEAST_COPIED_BYTES = 4096  # fewer are read over the bus sooner than a copy starts
MOST_GRAPHS = 256

# Puts one batch on a stream, given the addresses of its values and scores, its lines and samples.
Scorer = Callable[[int, int, int, int], object]


@dataclass(frozen=True)
class Form:
    """How a batch lies in the GPU's memory."""

    dtype: np.dtype[Any]  # COUNTS or FLOATS
    bil: bool  # else BIP
    saturation: float
    ignore: float


class Lane:
    """A stream and its buffers. The GPU writes the scores straight into pinned memory."""

    def __init__(self, backend: "GpuBackend", form: Form) -> None:
        gpu, student = backend.gpu, backend.student
        size = backend.capacity * student.bands * form.dtype.itemsize
        self._gpu, self._classes = gpu, student.classes
        self._axes = (0, 2, 1) if form.bil else (0, 1, 2)
        self._stream, self._values = gpu.stream(), gpu.allocate(size)
        self._staged = gpu.pinned(size).view(form.dtype)
        self._scores = gpu.pinned(backend.capacity * student.classes * FLOATS.itemsize).view(FLOATS)
        self._scores_at = self._scores.ctypes.data
        self._scorer, self._replayable = backend.scorer(form, self._stream), backend.replayable
        self._graphs: dict[tuple[int, ...], Work | None] = {}
        self._waiting = 0  # scores
        # The last batch's address, bytes, graph and scores, if it went straight from the caller.
        self.sent: tuple[int, int, Work, int] | None = None

    def start(self, batch: list[Array]) -> None:
        # The copy takes longest, so it goes first and the rest of this happens while it runs.
        pieces = [piece.transpose(self._axes) for piece in batch]
        values = self._contiguous(pieces)
        source = address = values.ctypes.data
        if values.nbytes > LEAST_COPIED_BYTES:
            self._gpu.copy(self._values, address, values.nbytes, self._stream)
            source = int(self._values)
        lines, samples = sum(map(len, batch)), batch[0].shape[1]
        key = source, self._scores_at, lines, samples
        self._waiting, self.sent = lines * samples * self._classes, None
        if replay := self._graphs.get(key):
            replay()
            if values is pieces[0]:
                self.sent = address, values.nbytes, replay, self._waiting
        else:
            self._scorer(*key)
            self._remember(key)

    def repeat(self, address: int) -> None:
        """`start`, for a batch like the one that was `sent`."""
        assert self.sent
        _, size, replay, self._waiting = self.sent
        self._gpu.copy(self._values, address, size, self._stream)
        replay()

    def finish(self, scores: Array) -> Array:
        """Put any scores that are due at the start of this flat array, and give the rest of it."""
        count, self._waiting = self._waiting, 0
        if count:
            self._gpu.wait(self._stream)
            scores[:count] = self._scores[:count]
        return scores[count:]

    def _contiguous(self, pieces: list[Array]) -> Array:
        """The caller's own memory where it can be copied as it is, else our pinned buffer."""
        first, end = pieces[0], 0
        whole = len(pieces) == 1 and first.dtype == self._staged.dtype and first.flags.c_contiguous
        if whole and first.nbytes > LEAST_COPIED_BYTES:
            return first
        with np.errstate(over="ignore"):
            for piece in pieces:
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
