"""Work that is done off the event loop, with a bound on what may wait."""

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
    """Put this thread, and those that it starts, behind the buffer's writer and the page."""
    os.nice(WORK_NICENESS)


class WorkQueue:
    """One job runs at a time. Its methods are for the event loop's thread."""

    def __init__(self, name: str, places: int, first: Callable[[], None] | None = None) -> None:
        self.name, self.places = name, places
        self.taken = self._bytes = 0
        self._worker = ThreadPoolExecutor(1, f"hyperswath-{name}", first)

    @contextmanager
    def place(self, size_bytes: int = 0) -> Iterator[None]:
        """For a job and the bytes that it will hold, taken before they are."""
        if self.taken >= self.places or (self.taken and self._bytes + size_bytes > 2 * MAX_BYTES):
            raise Refusal("busy", f"{self.taken} {self.name} requests are waiting; try again.")
        self.taken, self._bytes = self.taken + 1, self._bytes + size_bytes
        try:
            yield
        finally:
            self.taken, self._bytes = self.taken - 1, self._bytes - size_bytes

    async def run_in_place(self, job: Callable[[], Value]) -> Value:
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)

    async def run(self, job: Callable[[], Value]) -> Value:
        with self.place():
            return await self.run_in_place(job)
