"""The base of the GPU back ends. It cuts lines into batches and keeps the bus busy with them.

To stage a batch is to copy it into pinned (page-locked) host memory on its way to the GPU.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Lock, get_ident
from typing import Any, ClassVar

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.backends.gpu.batches import Piece, split_into_batches
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, first_gpu
from hyperswath_runtime.backends.gpu.failures import as_backend_error
from hyperswath_runtime.backends.gpu.gpu_queue import (
    FLOATS,
    BatchLayout,
    BatchScorer,
    GpuQueue,
    Starter,
)

LEAST_BATCH_BYTES = 1 << 20  # staging fewer bytes takes less time than starting another thread
LEAST_SPLIT_PIXELS = 2000  # copying fewer pixels takes less time than starting a second queue
# The share of a small input that goes in the first batch. The rest is copied to the GPU while that
# batch is scored.
FIRST_SHARE = 0.7
# Plans are kept for this many kinds of input, each of at most this many pieces.
MOST_PLANS, MOST_PLANNED_PIECES = 64, 512
# Rows of `gain_rows` are padded to a multiple of this. TensorRT needs each input to start at a
# multiple of 256 bytes, and the Triton kernel reads this many bands at a time.
ROW_MULTIPLE = 64

Job = tuple[list[Piece], slice]  # a batch, and where its scores go in the flattened result
Step = tuple[GpuQueue, Starter, slice]  # a job that is ready to start on a queue


def gain_rows(student: Student, gains: Array | None) -> Array:
    """Return the factors and the terms that apply adaptation's gains to centred spectra.

    gains * spectrum - mean = gains * (spectrum - mean) + (gains - 1) * mean
    """
    factors = np.ones(len(student.used)) if gains is None else gains.astype(np.float64)
    rows = np.zeros((2, len(factors) + -len(factors) % ROW_MULTIPLE), FLOATS)
    rows[:, : len(factors)] = factors, (factors - 1) * student.mean
    return rows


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
        self.gains_memory = self.gpu.upload(gain_rows(student, None))
        self._lock = Lock()
        self._queues: dict[tuple[np.dtype[Any], bool], GpuQueue] = {}
        # The calling thread's second queue (owner 0), which copies while the first computes, and
        # one queue for each helper thread.
        self._extra_queues: dict[tuple[int, BatchLayout], GpuQueue] = {}
        # A camera's inputs are of a few kinds, so the steps for each kind are worked out once.
        self._plans: dict[object, list[Step]] = {}
        self._helper_threads = min(threads, self.most_threads) - 1
        self._pool = ThreadPoolExecutor(max(1, self._helper_threads), "hyperswath-gpu")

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
        scores = np.empty((sum(map(len, parts)), first.shape[1], self.student.classes), FLOATS)
        with self._lock:
            self.gpu.enter()
            if gains is not self.gains:
                self.gpu.write(self.gains_memory, gain_rows(self.student, gains))
                self.gains = gains
            # One small part is copied in the same way from any memory, so the driver is not asked.
            matters = len(parts) > 1 or first.nbytes > 2 * LEAST_BATCH_BYTES
            pinned = matters and self.gpu.is_pinned(first.ctypes.data)
            kind = pinned, first.dtype, *[(part.shape, part.strides) for part in parts]
            if plan := self._plans.get(kind):
                _run_steps(plan, parts, scores.ravel())
            elif plan := self._plan_and_score(parts, pinned, scores):
                if len(self._plans) == MOST_PLANS:
                    del self._plans[next(iter(self._plans))]
                self._plans[kind] = plan
        return scores

    def _plan_and_score(self, parts: Sequence[Array], pinned: bool, scores: Array) -> list[Step]:
        """Fill `scores`, and return the steps that would do so for another input of this kind.

        There are none if helper threads shared the work, or if there were too many to keep.
        """
        queue, (lines, samples, classes) = self._main_queue(parts[0]), scores.shape
        layout, flat = queue.layout, scores.ravel()
        # One core fills pinned memory several times slower than the bus empties it, so a large
        # input is split among threads.
        large = lines * samples * queue.pixel_bytes > 2 * LEAST_BATCH_BYTES
        if large:
            batch_pixels = max(
                -(-lines // self.most_threads) * samples, LEAST_BATCH_BYTES // queue.pixel_bytes
            )
        else:
            batch_pixels = max(round(FIRST_SHARE * lines) * samples, LEAST_SPLIT_PIXELS)
        jobs = list(_jobs(parts, min(batch_pixels, layout.capacity), classes))
        staged = large and not (pinned and queue.can_copy_directly(parts, jobs[0][0]))
        queues, pending = [queue, self._extra_queue(layout)] if jobs[1:] else [queue], iter(jobs)
        helpers = [
            self._pool.submit(self._run_helper, layout, parts, pending, flat)
            for _ in range(min(self._helper_threads, len(jobs) - 1) if staged else 0)
        ]
        steps = _steps(queues, parts, pending, pinned, stage=bool(helpers))
        if not helpers and sum(len(batch) for batch, _ in jobs) <= MOST_PLANNED_PIECES:
            _run_steps(plan := list(steps), parts, flat)
            return plan
        _run_steps(steps, parts, flat)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return []

    def _run_helper(
        self, layout: BatchLayout, parts: Sequence[Array], jobs: Iterator[Job], scores: Array
    ) -> None:
        self.gpu.enter()
        queue = self._extra_queue(layout, get_ident())
        _run_steps(_steps([queue], parts, jobs, pinned=False, stage=True), parts, scores)

    def _main_queue(self, lines: Array) -> GpuQueue:
        key = lines.dtype, abs(lines.strides[1]) < abs(lines.strides[2])
        if key not in self._queues:
            with as_backend_error(f"The {self.gpu.name} cannot start on {lines.dtype} lines"):
                self._queues[key] = self.first_queue(self.layout(*key), lines)
        return self._queues[key]

    def _new_queue(self, layout: BatchLayout) -> GpuQueue:
        return GpuQueue(self.gpu, self.student, layout, self.scorer, self.replayable)

    def _extra_queue(self, layout: BatchLayout, owner: int = 0) -> GpuQueue:
        if (owner, layout) not in self._extra_queues:
            self._extra_queues[owner, layout] = self._new_queue(layout)
        return self._extra_queues[owner, layout]


def _jobs(parts: Sequence[Array], capacity: int, classes: int) -> Iterator[Job]:
    end = 0
    for batch in split_into_batches(parts, capacity):
        start, end = end, end + classes * sum(piece.pixels for piece in batch)
        yield batch, slice(start, end)


def _steps(
    queues: Sequence[GpuQueue],
    parts: Sequence[Array],
    jobs: Iterator[Job],
    pinned: bool,
    stage: bool,
) -> Iterator[Step]:
    """Give each job to the next queue in turn.

    `stage` forces every batch through its queue's pinned buffer. Concurrent threads need that,
    because the driver's own staging buffer serves only one thread at a time.
    """
    for queue, (batch, place) in zip(cycle(queues), jobs):
        direct = not stage and (pinned or len(batch) == 1) and queue.can_copy_directly(parts, batch)
        yield queue, queue.starter(parts, batch, direct), place


def _run_steps(steps: Iterable[Step], parts: Sequence[Array], scores: Array) -> None:
    """Start each step once its queue is free, and wait until the flat `scores` are filled."""
    in_flight: dict[GpuQueue, slice] = {}
    for queue, start, place in steps:
        if queue in in_flight:
            queue.finish(scores[in_flight.pop(queue)])
        start(parts)
        in_flight[queue] = place
    for queue, place in in_flight.items():
        queue.finish(scores[place])
