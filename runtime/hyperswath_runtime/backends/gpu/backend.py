"""What the GPU back ends share. Two lanes take turns, so that one copies as the other computes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from threading import Lock
from typing import Any, ClassVar

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.student import Student
from hyperswath_runtime.backends.base import BATCH_PIXELS, Backend
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, first_gpu
from hyperswath_runtime.backends.gpu.lane import COUNTS, FLOATS, Form, Lane, Scorer

LEAST_SPLIT_PIXELS = 2000  # fewer are copied sooner than a second lane starts
FIRST_SHARE = 0.7  # of a batch; the rest is copied while this much is scored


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
        self._repeatable: object = None  # the last array's layout, if `_repeat` can do the same
        self._offsets: list[tuple[Lane, int]] = []  # of each lane's share of that array

    @abstractmethod
    def scorer(self, form: Form, stream: Handle) -> Scorer:
        """Each has its own working memory, so that two can run at once."""

    def form(self, dtype: np.dtype[Any], bil: bool) -> Form:
        stored = COUNTS if np.can_cast(dtype, COUNTS) else FLOATS
        return Form(stored, bil, *self.calibration.limits(dtype))

    def open_lanes(self, form: Form, example: Array) -> Sequence[Lane]:
        """Called at the first lines of each form."""
        return Lane(self, form), Lane(self, form)

    def score(self, parts: Sequence[Array]) -> Array:
        first = parts[0]
        layout = len(parts), first.shape, first.strides, first.dtype
        with self._lock:
            self.gpu.enter()
            if layout == self._repeatable:
                return self._repeat(first)
            self._repeatable = None
            scores, lanes = self._score(parts)
            if len(parts) == 1 and len(lanes) == len(set(lanes)) and all(x.sent for x in lanes):
                self._offsets = [(x, x.sent[0] - first.ctypes.data) for x in lanes if x.sent]
                self._repeatable = layout
        return scores

    def _score(self, parts: Sequence[Array]) -> tuple[Array, list[Lane]]:
        """The scores, and the lane that took each batch."""
        first, lines = parts[0], sum(map(len, parts))
        key = first.dtype, abs(first.strides[1]) < abs(first.strides[2])
        if key not in self._lanes:
            self._lanes[key] = self.open_lanes(self.form(*key), first)
        scores = np.empty((lines, first.shape[1], self.student.classes), FLOATS)
        (lane, other), rest, taken = self._lanes[key], scores.reshape(-1), []
        try:
            for batch in _batches(parts, lines, self.capacity):
                rest = lane.finish(rest)
                lane.start(batch)
                taken.append(lane)
                lane, other = other, lane
        finally:
            other.finish(lane.finish(rest))
        return scores, taken

    def _repeat(self, lines: Array) -> Array:
        """A camera's batches are all alike, and working out their copies is a tenth of the time."""
        address = lines.ctypes.data
        try:
            for lane, offset in self._offsets:
                lane.repeat(address + offset)
        finally:
            scores = np.empty((*lines.shape[:2], self.student.classes), FLOATS)
            rest = scores.reshape(-1)
            for lane, _ in self._offsets:
                rest = lane.finish(rest)
        return scores


def _batches(parts: Sequence[Array], lines: int, capacity: int) -> Iterator[list[Array]]:
    """The pixels in order, as lists of (lines, samples, bands) of one width that fit a lane."""
    samples = parts[0].shape[1]
    if samples > capacity:
        for line in (line for part in parts for line in part):
            yield from ([line[None, at : at + capacity]] for at in range(0, samples, capacity))
        return
    most = min(capacity // samples, max(LEAST_SPLIT_PIXELS // samples, round(FIRST_SHARE * lines)))
    batch, room = list[Array](), most
    for part in parts:
        while len(part) >= room:
            yield [*batch, part[:room]]
            batch, room, part = [], most, part[room:]
        if len(part):
            batch.append(part)
            room -= len(part)
    if batch:
        yield batch
