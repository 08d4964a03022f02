"""What the GPU back ends share: cutting lines into batches, and keeping the bus busy with them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Lock, get_ident
from typing import Any, ClassVar

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, first_gpu
from hyperswath_runtime.backends.gpu.gpu_queue import FLOATS, BatchLayout, BatchScorer, GpuQueue

LEAST_BATCH_BYTES = 1 << 20  # fewer are staged sooner than another thread starts
LEAST_SPLIT_PIXELS = 2000  # fewer are copied sooner than a second lane starts
FIRST_SHARE = 0.7  # of a small input; the rest is copied while this much is scored

Job = tuple[list[Array], Array]  # a batch, and the flat place for its scores


class GpuBackend(Backend):
    """A subclass supplies what runs on the GPU, from raw values to scores."""

    replayable: ClassVar[bool]  # whether its work may be captured as a CUDA graph
    most_threads: ClassVar[int]

    def __init__(
        self, student: Student, calibration: Calibration, threads: int, gpu: Gpu | None = None
    ) -> None:
        super().__init__(student, calibration, threads)
        self.gpu = gpu or first_gpu()
        self.gpu.enter()
        self._lock = Lock()
        self._queues: dict[tuple[np.dtype[Any], bool], GpuQueue] = {}
        # The caller's second, which copies as the first computes, and one for each helper thread.
        self._more_queues: dict[tuple[int, BatchLayout], GpuQueue] = {}
        self._repeatable: object = None  # the last array's layout, if `_repeat` can do the same
        self._shares: list[
            tuple[GpuQueue, int, int]
        ] = []  # of that array: offset in bytes, and scores
        self._helpers = min(threads, self.most_threads) - 1
        self._pool = ThreadPoolExecutor(max(1, self._helpers), "hyperswath-gpu")

    @abstractmethod
    def layout(self, dtype: np.dtype[Any], bil: bool) -> BatchLayout:
        """How the GPU takes lines that the caller has in this type and order."""

    @abstractmethod
    def scorer(self, layout: BatchLayout, stream: Handle) -> BatchScorer:
        """Each has its own working memory, so that several can run at once."""

    def first_queue(self, layout: BatchLayout, example: Array) -> GpuQueue:
        """Called at the first lines of each form."""
        return self._new_queue(layout)

    def score(self, parts: Sequence[Array]) -> Array:
        first = parts[0]
        array_layout = len(parts), first.shape, first.strides, first.dtype
        with self._lock:
            self.gpu.enter()
            if array_layout == self._repeatable:
                return self._repeat(first)
            self._repeatable = None
            key = first.dtype, abs(first.strides[1]) < abs(first.strides[2])
            if key not in self._queues:
                self._queues[key] = self.first_queue(self.layout(*key), first)
            scores = np.empty((sum(map(len, parts)), first.shape[1], self.student.classes), FLOATS)
            jobs, queues = self._score(self._queues[key], parts, scores)
            if len(parts) == 1 and len(jobs) == len(queues) and all(x.sent for x in queues):
                self._shares = [
                    (queue, queue.sent[0] - first.ctypes.data, len(job[1]))
                    for queue, job in zip(queues, jobs, strict=True)
                    if queue.sent
                ]
                self._repeatable = array_layout
        return scores

    def _score(
        self, queue: GpuQueue, parts: Sequence[Array], scores: Array
    ) -> tuple[list[Job], list[GpuQueue]]:
        """Fill `scores`, and give the batches and the caller's lanes."""
        layout, rest, jobs, (lines, samples, classes) = (
            queue.layout,
            scores.ravel(),
            [],
            scores.shape,
        )
        # One core fills pinned memory several times slower than the bus empties it.
        large = lines * samples * queue.pixel_bytes > 2 * LEAST_BATCH_BYTES
        if large:
            most = max(
                -(-lines // self.most_threads) * samples, LEAST_BATCH_BYTES // queue.pixel_bytes
            )
        else:
            most = max(round(FIRST_SHARE * lines) * samples, LEAST_SPLIT_PIXELS)
        for batch in _batches(parts, min(most, layout.capacity)):
            count = sum(map(len, batch)) * batch[0].shape[1] * classes
            jobs.append((batch, rest[:count]))
            rest = rest[count:]
        if large and queue.takes_as_it_is(jobs[0][0]):
            large = not self.gpu.is_pinned(parts[0].ctypes.data)
        queues, pending = [queue, self._queue(layout)] if jobs[1:] else [queue], iter(jobs)
        helpers = [
            self._pool.submit(self._help, layout, pending)
            for _ in range(min(self._helpers, len(jobs) - 1) if large else 0)
        ]
        _work(queues, pending, stage=bool(helpers))
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return jobs, [] if helpers else queues

    def _repeat(self, lines: Array) -> Array:
        """A camera's batches are all alike, and working out their copies is a tenth of the time."""
        address = lines.ctypes.data
        for queue, offset, _ in self._shares:
            queue.repeat(address + offset)
        scores = np.empty((*lines.shape[:2], self.student.classes), FLOATS)
        rest = scores.ravel()
        for queue, _, count in self._shares:
            queue.finish(rest[:count])
            rest = rest[count:]
        return scores

    def _help(self, layout: BatchLayout, jobs: Iterator[Job]) -> None:
        self.gpu.enter()
        _work([self._queue(layout, get_ident())], jobs, stage=True)

    def _new_queue(self, layout: BatchLayout) -> GpuQueue:
        return GpuQueue(self.gpu, self.student, layout, self.scorer, self.replayable)

    def _queue(self, layout: BatchLayout, owner: int = 0) -> GpuQueue:
        if (owner, layout) not in self._more_queues:
            self._more_queues[owner, layout] = self._new_queue(layout)
        return self._more_queues[owner, layout]


def _work(queues: Sequence[GpuQueue], jobs: Iterator[Job], stage: bool) -> None:
    due: dict[GpuQueue, Array] = {}
    for queue in cycle(queues):
        if queue in due:
            queue.finish(due.pop(queue))
        if job := next(jobs, None):
            queue.start(job[0], stage)
            due[queue] = job[1]
        elif not due:
            return


def _batches(parts: Sequence[Array], capacity: int) -> Iterator[list[Array]]:
    """The pixels in order, as lists of (lines, samples, bands) of one width that fit a lane."""
    samples = parts[0].shape[1]
    if samples > capacity:
        for line in (line for part in parts for line in part):
            yield from ([line[None, at : at + capacity]] for at in range(0, samples, capacity))
        return
    most = capacity // samples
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
