"""What the GPU back ends share: cutting lines into batches, and keeping the bus busy with them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Lock, get_ident
from typing import Any, ClassVar

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.student import Student
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle, first_gpu
from hyperswath_runtime.backends.gpu.lane import FLOATS, Form, Lane, Scorer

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
        self._lanes: dict[tuple[np.dtype[Any], bool], Lane] = {}
        # The caller's second, which copies as the first computes, and one for each helper thread.
        self._more_lanes: dict[tuple[int, Form], Lane] = {}
        self._repeatable: object = None  # the last array's layout, if `_repeat` can do the same
        self._shares: list[tuple[Lane, int, int]] = []  # of that array: offset in bytes, and scores
        self._helpers = min(threads, self.most_threads) - 1
        self._pool = ThreadPoolExecutor(max(1, self._helpers), "hyperswath-gpu")

    @abstractmethod
    def form(self, dtype: np.dtype[Any], bil: bool) -> Form:
        """How the GPU takes lines that the caller has in this type and order."""

    @abstractmethod
    def scorer(self, form: Form, stream: Handle) -> Scorer:
        """Each has its own working memory, so that several can run at once."""

    def first_lane(self, form: Form, example: Array) -> Lane:
        """Called at the first lines of each form."""
        return Lane(self, form)

    def score(self, parts: Sequence[Array]) -> Array:
        first = parts[0]
        layout = len(parts), first.shape, first.strides, first.dtype
        with self._lock:
            self.gpu.enter()
            if layout == self._repeatable:
                return self._repeat(first)
            self._repeatable = None
            key = first.dtype, abs(first.strides[1]) < abs(first.strides[2])
            if key not in self._lanes:
                self._lanes[key] = self.first_lane(self.form(*key), first)
            scores = np.empty((sum(map(len, parts)), first.shape[1], self.student.classes), FLOATS)
            jobs, lanes = self._score(self._lanes[key], parts, scores)
            if len(parts) == 1 and len(jobs) == len(lanes) and all(x.sent for x in lanes):
                self._shares = [
                    (lane, lane.sent[0] - first.ctypes.data, len(job[1]))
                    for lane, job in zip(lanes, jobs, strict=True)
                    if lane.sent
                ]
                self._repeatable = layout
        return scores

    def _score(
        self, lane: Lane, parts: Sequence[Array], scores: Array
    ) -> tuple[list[Job], list[Lane]]:
        """Fill `scores`, and give the batches and the caller's lanes."""
        form, rest, jobs, (lines, samples, classes) = lane.form, scores.ravel(), [], scores.shape
        # One core fills pinned memory several times slower than the bus empties it.
        large = lines * samples * lane.pixel_bytes > 2 * LEAST_BATCH_BYTES
        if large:
            most = max(
                -(-lines // self.most_threads) * samples, LEAST_BATCH_BYTES // lane.pixel_bytes
            )
        else:
            most = max(round(FIRST_SHARE * lines) * samples, LEAST_SPLIT_PIXELS)
        for batch in _batches(parts, min(most, form.capacity)):
            count = sum(map(len, batch)) * batch[0].shape[1] * classes
            jobs.append((batch, rest[:count]))
            rest = rest[count:]
        if large and lane.takes_as_it_is(jobs[0][0]):
            large = not self.gpu.is_pinned(parts[0].ctypes.data)
        lanes, queue = [lane, self._lane(form)] if jobs[1:] else [lane], iter(jobs)
        helpers = [
            self._pool.submit(self._help, form, queue)
            for _ in range(min(self._helpers, len(jobs) - 1) if large else 0)
        ]
        _work(lanes, queue, stage=bool(helpers))
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return jobs, [] if helpers else lanes

    def _repeat(self, lines: Array) -> Array:
        """A camera's batches are all alike, and working out their copies is a tenth of the time."""
        address = lines.ctypes.data
        for lane, offset, _ in self._shares:
            lane.repeat(address + offset)
        scores = np.empty((*lines.shape[:2], self.student.classes), FLOATS)
        rest = scores.ravel()
        for lane, _, count in self._shares:
            lane.finish(rest[:count])
            rest = rest[count:]
        return scores

    def _help(self, form: Form, jobs: Iterator[Job]) -> None:
        self.gpu.enter()
        _work([self._lane(form, get_ident())], jobs, stage=True)

    def _lane(self, form: Form, owner: int = 0) -> Lane:
        if (owner, form) not in self._more_lanes:
            self._more_lanes[owner, form] = Lane(self, form)
        return self._more_lanes[owner, form]


def _work(lanes: Sequence[Lane], jobs: Iterator[Job], stage: bool) -> None:
    due: dict[Lane, Array] = {}
    for lane in cycle(lanes):
        if lane in due:
            lane.finish(due.pop(lane))
        if job := next(jobs, None):
            lane.start(job[0], stage)
            due[lane] = job[1]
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
