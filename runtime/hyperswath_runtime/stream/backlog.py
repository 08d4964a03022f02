"""Lines that wait to be scored."""

from collections import deque

import msgspec
import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.base import BATCH_PIXELS
from hyperswath_runtime.stream.wire import Fix

FILL_S = 0.004  # the longest that a line waits for its batch to fill
MAX_AGE_S = 0.25
MAX_BYTES = 64 << 20
SMALL_BYTES = 64 << 10  # a run under this costs less to copy than to handle on its own


class Run(msgspec.Struct, frozen=True):
    """Consecutive lines, still in the frame that they came in."""

    line: int
    cube: Array
    times: list[float]
    nav: list[Fix | None] | None
    arrived: float  # monotonic

    @property
    def stop(self) -> int:
        return self.line + len(self.cube)

    @property
    def fixes(self) -> list[Fix | None]:
        return self.nav or [None] * len(self.times)

    def __getitem__(self, span: slice) -> "Run":
        first, nav = self.line + span.indices(len(self.cube))[0], self.nav and self.nav[span]
        return Run(first, self.cube[span], self.times[span], nav, self.arrived)


def joined(runs: list[Run]) -> list[Run]:
    """The same lines, with small runs that follow each other copied into one."""
    groups: list[list[Run]] = []
    follows = None
    for run in runs:
        small = run.cube.nbytes < SMALL_BYTES
        if small and run.line == follows:
            groups[-1].append(run)
        else:
            groups.append([run])
        follows = run.stop if small else None
    return [_join(group) if len(group) > 1 else group[0] for group in groups]


def _join(runs: list[Run]) -> Run:
    times = [moment for run in runs for moment in run.times]
    nav = [fix for run in runs for fix in run.fixes] if any(run.nav for run in runs) else None
    cube = np.concatenate([run.cube for run in runs])
    return Run(runs[0].line, cube, times, nav, runs[0].arrived)


class Backlog:
    def __init__(self, samples: int, line_bytes: int) -> None:
        self.batch_lines = max(1, BATCH_PIXELS // samples)
        self.max_lines = max(self.batch_lines, MAX_BYTES // line_bytes)
        self.lines = 0
        self._runs: deque[Run] = deque()

    def add(self, run: Run) -> None:
        self._runs.append(run)
        self.lines += len(run.cube)

    @property
    def is_full(self) -> bool:
        """Whether it holds a whole batch."""
        return self.lines >= self.batch_lines

    def due_in(self, now: float) -> float:
        """Seconds until a batch should be taken."""
        if self.is_full:
            return 0.0
        return self._runs[0].arrived + FILL_S - now if self._runs else float("inf")

    def take(self) -> list[Run]:
        """The oldest consecutive lines, up to a batch."""
        batch, room = list[Run](), self.batch_lines
        while room and self._runs and (not batch or self._runs[0].line == batch[-1].stop):
            run = self._runs.popleft()
            if len(run.cube) > room:
                self._runs.appendleft(run[room:])
                run = run[:room]
            batch.append(run)
            room -= len(run.cube)
        self.lines -= self.batch_lines - room
        return joined(batch)

    def shed(self, now: float) -> list[range]:
        """Drop the oldest lines while there are too many or they are too old, and name them."""
        dropped: list[range] = []
        while self._runs and (
            self.lines > self.max_lines or now - self._runs[0].arrived > MAX_AGE_S
        ):
            run = self._runs.popleft()
            self.lines -= len(run.cube)
            joins = dropped and dropped[-1].stop == run.line
            dropped.append(range(dropped.pop().start if joins else run.line, run.stop))
        return dropped
