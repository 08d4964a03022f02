"""How many threads to use, and sharing work among them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hyperswath_core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    """`threads`, or by default every core that the process may use."""
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads must be at least 1, not {threads}.")
    return threads or available_cores()


def map_on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """Results in order. The caller is one of the threads: waking it for each would cost a core."""
    if min(threads, len(items)) <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads - 1, "hyperswath")
    try:
        theirs = {k: pool.submit(work, item) for k, item in enumerate(items)}
        mine: dict[int, Result] = {}
        ahead = 0
        for k in range(len(items)):
            while k in theirs and not theirs[k].done() and (ahead := max(ahead, k)) < len(items):
                if theirs[ahead].cancel():
                    del theirs[ahead]
                    mine[ahead] = work(items[ahead])
                ahead += 1
            yield mine.pop(k) if k in mine else theirs.pop(k).result()
    finally:
        pool.shutdown(cancel_futures=True)
