"""Getting lines to the GPU and scores back. Two lanes take turns: one copies, one computes."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any, ClassVar

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.student import Student
from hyperswath_runtime.backends.base import BATCH_PIXELS, Backend
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, Work, first_gpu

COUNTS, FLOATS = np.dtype(np.uint16), np.dtype(np.float32)
LEAST_SPLIT_PIXELS = 2000  # fewer are copied sooner than a second lane starts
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


class GpuBackend(Backend):
    """A subclass supplies what runs on the GPU, from raw values to scores."""

    replayable: ClassVar[bool]  # whether its work may be captured as a CUDA graph

    def __init__(
        self, student: Student, calibration: Calibration, threads: int, gpu: Gpu | None = None
    ) -> None:
        super().__init__(student, calibration, threads)
        self.gpu = gpu or first_gpu()
        self.gpu.enter()
        self.capacity = max(BATCH_PIXELS, calibration.samples or 0)  # pixels of one batch
        self._lanes: dict[tuple[np.dtype[Any], bool], Sequence[Lane]] = {}
        self._lock = Lock()

    @abstractmethod
    def scorer(self, form: Form, stream: Handle) -> Scorer:
        """Each has its own working memory, so that two can run at once."""

    def form(self, dtype: np.dtype[Any], bil: bool) -> Form:
        stored = COUNTS if np.can_cast(dtype, COUNTS) else FLOATS
        return Form(stored, bil, *self.calibration.limits(dtype))

    def open_lanes(self, form: Form, example: Array) -> Sequence["Lane"]:
        """Called at the first lines of each form."""
        return Lane(self, form), Lane(self, form)

    def score(self, parts: Sequence[Array]) -> Array:
        first, lines = parts[0], sum(map(len, parts))
        key = first.dtype, abs(first.strides[1]) < abs(first.strides[2])
        scores = np.empty((lines, first.shape[1], self.student.classes), FLOATS)
        rest = scores.reshape(-1)
        with self._lock:
            self.gpu.enter()
            if key not in self._lanes:
                self._lanes[key] = self.open_lanes(self.form(*key), first)
            lane, other = self._lanes[key]
            try:
                for batch in _batches(parts, lines, self.capacity):
                    lane.finish()
                    rest = lane.start(batch, rest)
                    lane, other = other, lane
            finally:
                lane.finish()
                other.finish()
        return scores


class Lane:
    """A stream and its buffers. The GPU writes the scores straight into pinned memory."""

    def __init__(self, backend: GpuBackend, form: Form) -> None:
        gpu, student = backend.gpu, backend.student
        size = backend.capacity * student.bands * form.dtype.itemsize
        self._gpu, self._form, self._classes = gpu, form, student.classes
        self._stream, self._values = gpu.stream(), gpu.allocate(size)
        self._staged = gpu.pinned(size).view(form.dtype)
        self._scores = gpu.pinned(backend.capacity * student.classes * FLOATS.itemsize).view(FLOATS)
        self._staged_at, self._scores_at = self._staged.ctypes.data, self._scores.ctypes.data
        self._scorer, self._replayable = backend.scorer(form, self._stream), backend.replayable
        self._graphs: dict[tuple[int, ...], Work | None] = {}
        self._waiting: Array | None = None

    def start(self, batch: list[Array], scores: Array) -> Array:
        """Begin to score these lines into the start of flat `scores`, and give the rest of it."""
        lines, (_, samples, bands) = sum(map(len, batch)), batch[0].shape
        size = lines * samples * bands * self._form.dtype.itemsize
        if self._form.bil:
            batch = [piece.transpose(0, 2, 1) for piece in batch]
        key = (*self._source(batch, size), size, lines, samples)
        if replay := self._graphs.get(key):
            replay()
        else:
            self._enqueue(*key)
            self._remember(key)
        count = lines * samples * self._classes
        self._waiting = scores[:count]
        return scores[count:]

    def finish(self) -> None:
        if (scores := self._waiting) is not None:
            self._waiting = None
            self._gpu.wait(self._stream)
            scores[:] = self._scores[: len(scores)]

    def _source(self, batch: list[Array], size: int) -> tuple[int, int]:
        """The batch's address in pinned memory, and the caller's allocation if it is there."""
        first = batch[0]
        if size > LEAST_COPIED_BYTES and len(batch) == 1 and first.dtype == self._form.dtype:
            address = first.ctypes.data
            if first.flags.c_contiguous and (allocation := self._gpu.pinned_id(address, size)):
                return address, allocation
        start = 0
        with np.errstate(over="ignore"):
            for piece in batch:
                self._staged[start : start + piece.size].reshape(piece.shape)[...] = piece
                start += piece.size
        return self._staged_at, 0

    def _enqueue(self, source: int, allocation: int, size: int, lines: int, samples: int) -> None:
        if size > LEAST_COPIED_BYTES:
            self._gpu.copy(int(self._values), source, size, self._stream)
            source = int(self._values)
        self._scorer(source, self._scores_at, lines, samples)

    def _remember(self, key: tuple[int, ...]) -> None:
        """A graph costs more to make than one replay saves, so only a repeated batch gets one."""
        if key in self._graphs:
            self._graphs[key] = self._gpu.capture(partial(self._enqueue, *key), self._stream)
        elif self._replayable:
            if len(self._graphs) == MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = None


def _batches(parts: Sequence[Array], lines: int, capacity: int) -> Iterator[list[Array]]:
    """The pixels in order, as lists of (lines, samples, bands) of one width that fit a lane."""
    samples = parts[0].shape[1]
    if samples > capacity:
        for line in (line for part in parts for line in part):
            yield from ([line[None, at : at + capacity]] for at in range(0, samples, capacity))
        return
    most = min(capacity // samples, max(LEAST_SPLIT_PIXELS // samples, -(-lines // 2)))
    batch, room = [], most
    for part in parts:
        while len(part) >= room:
            yield [*batch, part[:room]]
            batch, room, part = [], most, part[room:]
        if len(part):
            batch.append(part)
            room -= len(part)
    if batch:
        yield batch
