"""Where the steps are taken. This is the local cores; `cluster.py` has Dask."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from hyperswath_runtime.archive.attempts import StepResult, outside_attempts
from hyperswath_runtime.threads import thread_count

PROBE_FOLDER_PREFIX = ".shared-"  # begins the name of the folder that a cluster's workers must see


@dataclass(frozen=True)
class StepPool:
    submit: Callable[[Callable[[], StepResult]], Any]  # gives a future
    take: Callable[[Any], StepResult]  # from a future that is done
    slots: Callable[[], int]  # how many steps can run at once
    threads: int  # for each step
    cores: int  # of this machine; 0 for a cluster


@contextmanager
def local_pool(threads: int | None, scenes: int) -> Iterator[StepPool]:
    """Scenes side by side, so that opening and writing one overlaps the scoring of another."""
    cores = thread_count(threads)
    slots = max(count for count in range(1, min(cores, scenes) + 1) if cores % count == 0)
    with ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            handler.addFilter(outside_attempts)
            stack.callback(handler.removeFilter, outside_attempts)
        pool = ThreadPoolExecutor(slots, "hyperswath-scene")
        stack.callback(pool.shutdown, cancel_futures=True)
        yield StepPool(
            pool.submit, lambda done: done.result(), lambda: slots, cores // slots, cores
        )
