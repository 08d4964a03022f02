"""How many threads to use, and sharing work among them."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import TypeVar

from hyperswath_core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    """Return `threads`, or by default the number of cores that the process may use."""
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads must be at least 1, not {threads}.")
    return threads or available_cores()


def map_on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, using `threads` threads.

    The calling thread is one of them, because waking it for each result would cost a core. While
    its next result is not ready, it takes over items that the pool has not started.
    """
    if min(threads, len(items)) <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads - 1, "hyperswath")
    try:
        futures = {k: pool.submit(work, item) for k, item in enumerate(items)}
        own_results: dict[int, Result] = {}
        ahead = 0
        for k in range(len(items)):
            while k in futures and not futures[k].done() and (ahead := max(ahead, k)) < len(items):
                if futures[ahead].cancel():
                    del futures[ahead]
                    own_results[ahead] = work(items[ahead])
                ahead += 1
            yield own_results.pop(k) if k in own_results else futures.pop(k).result()
    finally:
        pool.shutdown(cancel_futures=True)


def shared_cache(work: Callable[[Item], Result], size: int) -> Callable[[Item], Result]:
    """Return `work` with a cache of its latest results.

    Unlike with `lru_cache`, threads that ask for one item at once get the very same result.
    """
    lock = threading.Lock()
    entry = lru_cache(size)(lambda item: (threading.Lock(), cache(partial(work, item))))

    def cached(item: Item) -> Result:
        with lock:
            item_lock, result = entry(item)
        with item_lock:
            return result()

    return cached
