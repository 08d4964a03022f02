"""The headline: a camera's lines from host to host, beside the time that their copy alone takes.

A camera sends each line in a frame of its own, and `hyperswath run` receives those in ordinary
memory. One block in pinned memory is the best case, which only a program's own buffer gives.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import numpy as np

from hyperswath_bench.speed.gpu.tolerance import check_against_cpu
from hyperswath_bench.timing import Timing, time_in_turns
from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.gpu.driver import Gpu
from hyperswath_runtime.detector import Detector

# Adaptation has new gains at most once in 32,768 pixels, which is about this many timed batches.
BATCHES_PER_GAINS = 3


@dataclass(frozen=True)
class Feed:
    """How a batch of uint16 BIL lines reaches the detector."""

    line_by_line: bool
    pinned: bool
    adapting: bool = False

    def __str__(self) -> str:
        shape = "line by line" if self.line_by_line else "one block"
        memory = "pinned" if self.pinned else "ordinary"
        return f"{shape}, {memory} memory" + ", gains changing" * self.adapting

    def parts(self, gpu: Gpu, raw: Array) -> list[Array]:
        """Return copies of the lines, each part in an allocation of its own."""
        blocks = np.split(raw.transpose(0, 2, 1), len(raw) if self.line_by_line else 1)
        held = (pinned(gpu, block) if self.pinned else block.copy() for block in blocks)
        return [block.transpose(0, 2, 1) for block in held]


CAMERA = Feed(line_by_line=True, pinned=False)
FEEDS = (CAMERA, replace(CAMERA, adapting=True), Feed(True, True), Feed(False, True))


@dataclass(frozen=True)
class FeedResult:
    feed: Feed
    host_to_host: Timing
    copy_s: float  # the quicker way to copy these parts to the GPU, and wait for them
    error: float  # in log-odds, against the CPU


def pinned(gpu: Gpu, array: Array) -> Array:
    """Return a copy of the array in pinned (page-locked) host memory."""
    copy = gpu.pinned(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def time_feed(feed: Feed, detector: Detector, gpu: Gpu, raw: Array, runs: int) -> FeedResult:
    parts = feed.parts(gpu, raw)
    cpu = Detector(detector.model, detector.calibration, "numba")
    ours, theirs = (_scorers(each, feed.adapting) for each in (detector, cpu))
    copies = _copies(gpu, parts)
    timings = time_in_turns({"score": lambda: next(ours)(parts), **copies}, runs)
    # Checked after the timing, so that it is the replayed path whose scores are judged.
    again = _scorers(detector, feed.adapting)
    error = max(
        check_against_cpu(detector, next(again)(parts), next(theirs)(parts))
        for _ in range(1 + BATCHES_PER_GAINS * feed.adapting)
    )
    return FeedResult(feed, timings["score"], min(timings[name].median_s for name in copies), error)


def _scorers(detector: Detector, adapting: bool) -> Iterator[Callable[[Sequence[Array]], Array]]:
    """Return the function for each batch in turn, without end."""
    if not adapting:
        return cycle([detector.score_parts])
    gains = np.random.default_rng(0).uniform(0.98, 1.02, (2, len(detector.student.used)))
    scorers = map(detector.with_gains, gains.astype(np.float32))
    return cycle([scorer for scorer in scorers for _ in range(BATCHES_PER_GAINS)])


def _copies(gpu: Gpu, parts: Sequence[Array]) -> dict[str, Callable[[], object]]:
    """Return the two ways to get parts of one size to the GPU, with nothing else done."""
    size, blocks = parts[0].nbytes, [part.transpose(0, 2, 1) for part in parts]
    stream, target = gpu.stream(), gpu.allocate(size * len(parts))
    joined = pinned(gpu, np.concatenate(blocks))

    def copy(sources: Sequence[int], size: int) -> None:
        for index, source in enumerate(sources):
            gpu.copy(target, source, size, stream, index * size)
        gpu.wait(stream)

    def join_and_copy(address: int) -> None:
        np.concatenate(blocks, out=joined)
        copy([address], joined.nbytes)

    return {
        "each part": partial(copy, [part.ctypes.data for part in parts], size),
        "joined first": partial(join_and_copy, joined.ctypes.data),
    }
