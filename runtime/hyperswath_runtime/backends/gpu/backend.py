"""The base of the GPU back ends. It cuts lines into batches and keeps the bus busy with them.

To stage a batch is to copy it into pinned (page-locked) host memory on its way to the GPU.
"""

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

LEAST_BATCH_BYTES = 1 << 20  # staging fewer bytes takes less time than starting another thread
LEAST_SPLIT_PIXELS = 2000  # copying fewer pixels takes less time than starting a second queue
# The share of a small input that goes in the first batch. The rest is copied to the GPU while that
# batch is scored.
FIRST_SHARE = 0.7

Job = tuple[list[Array], Array]  # a batch, and the flat array that receives its scores


class GpuBackend(Backend):
    """A back end that feeds a GPU. Subclasses supply the GPU code from raw values to scores."""

    replayable: ClassVar[bool]  # whether the scorer's work may be captured as a CUDA graph
    most_threads: ClassVar[int]

    def __init__(
        self, student: Student, calibration: Calibration, threads: int, gpu: Gpu | None = None
    ) -> None:
        super().__init__(student, calibration, threads)
        self.gpu = gpu or first_gpu()
        self.gpu.enter()
        self.gains: Array | None = None
        # New gains overwrite this in place, so no engine or CUDA graph has to be built again.
        self.affine = self.gpu.upload(self.packed_affine())
        self._lock = Lock()
        self._queues: dict[tuple[np.dtype[Any], bool], GpuQueue] = {}
        # The calling thread's second queue (owner 0), which copies while the first computes, and
        # one queue for each helper thread.
        self._extra_queues: dict[tuple[int, BatchLayout], GpuQueue] = {}
        # The last input's shape, strides and type, if `_repeat` can score another input like it.
        self._repeatable_layout: object = None
        # For each batch of that input: its queue, its offset in bytes and its number of scores.
        self._repeat_plan: list[tuple[GpuQueue, int, int]] = []
        self._helper_threads = min(threads, self.most_threads) - 1
        self._pool = ThreadPoolExecutor(max(1, self._helper_threads), "hyperswath-gpu")

    @abstractmethod
    def packed_affine(self) -> Array:
        """Return `input_affine` for the current `gains`, laid out as the GPU code reads it."""

    @abstractmethod
    def layout(self, dtype: np.dtype[Any], bil: bool) -> BatchLayout:
        """Return the layout on the GPU for input lines of this type and interleave."""

    @abstractmethod
    def scorer(self, layout: BatchLayout, stream: Handle) -> BatchScorer:
        """Return a new scorer with its own working memory, so that several can run at once."""

    def first_queue(self, layout: BatchLayout, example: Array) -> GpuQueue:
        """Create a layout's first queue, when the first lines (`example`) in that layout arrive."""
        return self._new_queue(layout)

    def score(self, parts: Sequence[Array], gains: Array | None = None) -> Array:
        first = parts[0]
        array_layout = len(parts), first.shape, first.strides, first.dtype
        with self._lock:
            self.gpu.enter()
            if gains is not self.gains:
                self.gains = gains
                self.gpu.write(self.affine, self.packed_affine())
            if array_layout == self._repeatable_layout:
                return self._repeat(first)
            self._repeatable_layout = None
            key = first.dtype, abs(first.strides[1]) < abs(first.strides[2])
            if key not in self._queues:
                self._queues[key] = self.first_queue(self.layout(*key), first)
            scores = np.empty((sum(map(len, parts)), first.shape[1], self.student.classes), FLOATS)
            jobs, queues = self._score(self._queues[key], parts, scores)
            if len(parts) == 1 and len(jobs) == len(queues) and all(x.sent for x in queues):
                self._repeat_plan = [
                    (queue, queue.sent[0] - first.ctypes.data, len(job[1]))
                    for queue, job in zip(queues, jobs, strict=True)
                    if queue.sent
                ]
                self._repeatable_layout = array_layout
        return scores

    def _score(
        self, queue: GpuQueue, parts: Sequence[Array], scores: Array
    ) -> tuple[list[Job], list[GpuQueue]]:
        """Fill `scores`, and return the jobs and the calling thread's queues.

        The list of queues is empty if helper threads were given a share of the jobs.
        """
        layout, rest, jobs, (lines, samples, classes) = (
            queue.layout,
            scores.ravel(),
            [],
            scores.shape,
        )
        # One core fills pinned memory several times slower than the bus empties it, so a large
        # input is split among threads.
        large = lines * samples * queue.pixel_bytes > 2 * LEAST_BATCH_BYTES
        if large:
            batch_pixels = max(
                -(-lines // self.most_threads) * samples, LEAST_BATCH_BYTES // queue.pixel_bytes
            )
        else:
            batch_pixels = max(round(FIRST_SHARE * lines) * samples, LEAST_SPLIT_PIXELS)
        for batch in _batches(parts, min(batch_pixels, layout.capacity)):
            count = sum(map(len, batch)) * batch[0].shape[1] * classes
            jobs.append((batch, rest[:count]))
            rest = rest[count:]
        if large and queue.can_copy_directly(jobs[0][0]):
            large = not self.gpu.is_pinned(parts[0].ctypes.data)
        queues, pending = [queue, self._extra_queue(layout)] if jobs[1:] else [queue], iter(jobs)
        helpers = [
            self._pool.submit(self._run_helper, layout, pending)
            for _ in range(min(self._helper_threads, len(jobs) - 1) if large else 0)
        ]
        _run_jobs(queues, pending, stage=bool(helpers))
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return jobs, [] if helpers else queues

    def _repeat(self, lines: Array) -> Array:
        """Score lines that are laid out like the last input, reusing its split into batches.

        A camera's inputs are all alike, and planning their copies anew takes a tenth of the time.
        """
        address = lines.ctypes.data
        for queue, offset, _ in self._repeat_plan:
            queue.repeat(address + offset)
        scores = np.empty((*lines.shape[:2], self.student.classes), FLOATS)
        rest = scores.ravel()
        for queue, _, count in self._repeat_plan:
            queue.finish(rest[:count])
            rest = rest[count:]
        return scores

    def _run_helper(self, layout: BatchLayout, jobs: Iterator[Job]) -> None:
        self.gpu.enter()
        _run_jobs([self._extra_queue(layout, get_ident())], jobs, stage=True)

    def _new_queue(self, layout: BatchLayout) -> GpuQueue:
        return GpuQueue(self.gpu, self.student, layout, self.scorer, self.replayable)

    def _extra_queue(self, layout: BatchLayout, owner: int = 0) -> GpuQueue:
        if (owner, layout) not in self._extra_queues:
            self._extra_queues[owner, layout] = self._new_queue(layout)
        return self._extra_queues[owner, layout]


def _run_jobs(queues: Sequence[GpuQueue], jobs: Iterator[Job], stage: bool) -> None:
    """Start each job on the next queue in turn, and wait until all of them have finished."""
    in_flight: dict[GpuQueue, Array] = {}
    for queue in cycle(queues):
        if queue in in_flight:
            queue.finish(in_flight.pop(queue))
        if job := next(jobs, None):
            queue.start(job[0], stage)
            in_flight[queue] = job[1]
        elif not in_flight:
            return


def _batches(parts: Sequence[Array], capacity: int) -> Iterator[list[Array]]:
    """Yield the pixels in order, in batches of at most `capacity` pixels.

    A batch is a list of (lines, samples, bands) arrays that have one width.
    """
    samples = parts[0].shape[1]
    if samples > capacity:
        for line in (line for part in parts for line in part):
            yield from ([line[None, at : at + capacity]] for at in range(0, samples, capacity))
        return
    lines_per_batch = capacity // samples
    batch, room = list[Array](), lines_per_batch
    for part in parts:
        while len(part) >= room:
            yield [*batch, part[:room]]
            batch, room, part = [], lines_per_batch, part[room:]
        if len(part):
            batch.append(part)
            room -= len(part)
    if batch:
        yield batch
