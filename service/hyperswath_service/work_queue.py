"""Running jobs off the event loop, with a limit on how many may wait."""

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from hyperswath_service.buffer.tile import MAX_BYTES
from hyperswath_service.refusal import Refusal

Value = TypeVar("Value")
WORK_NICENESS = 5


def lower_priority() -> None:
    """Lower the priority of this thread and of those that it starts.

    The thread that writes the buffer, and those that serve the page, then run first.
    """
    os.nice(WORK_NICENESS)


class WorkQueue:
    """A queue that runs one job at a time. Call its methods only from the event loop's thread.

    `places` is the most jobs that may be waiting or running.
    """

    def __init__(
        self, name: str, places: int, initializer: Callable[[], None] | None = None
    ) -> None:
        self.name, self.places = name, places
        self.taken = self._bytes = 0
        self._worker = ThreadPoolExecutor(1, f"hyperswath-{name}", initializer)

    @contextmanager
    def place(self, size_bytes: int = 0) -> Iterator[None]:
        """Reserve a place for a job that will hold `size_bytes`, or refuse it as `busy`.

        Reserve the place before allocating those bytes.
        """
        if self.taken >= self.places or (self.taken and self._bytes + size_bytes > 2 * MAX_BYTES):
            raise Refusal("busy", f"{self.taken} {self.name} requests are waiting; try again.")
        self.taken, self._bytes = self.taken + 1, self._bytes + size_bytes
        try:
            yield
        finally:
            self.taken, self._bytes = self.taken - 1, self._bytes - size_bytes

    async def run_in_place(self, job: Callable[[], Value]) -> Value:
        """Run a job for which the caller has already reserved a `place`."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)

    async def run(self, job: Callable[[], Value]) -> Value:
        """Reserve a place, and run the job in it."""
        with self.place():
            return await self.run_in_place(job)
