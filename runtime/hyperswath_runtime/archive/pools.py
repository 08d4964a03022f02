"""The pool that runs the steps, and its local form. `cluster.py` has the Dask form."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from hyperswath_runtime.archive.attempts import StepResult, outside_attempts
from hyperswath_runtime.threads import thread_count

# A probe folder is made among the results, to check that a cluster's workers see the same files.
PROBE_FOLDER_PREFIX = ".shared-"


@dataclass(frozen=True)
class StepPool:
    """Runs steps concurrently, on local threads or on Dask workers."""

    submit: Callable[[Callable[[], StepResult]], Any]  # starts a step and returns a future
    take: Callable[[Any], StepResult]  # returns the result of a finished future
    slots: Callable[[], int]  # how many steps can run at once
    threads: int  # how many threads each scene may use
    cores: int  # how many local cores the pool uses; 0 for a cluster


@contextmanager
def local_pool(threads: int | None, scenes: int) -> Iterator[StepPool]:
    """Yield a pool of local threads that works on several scenes, or strips, at once.

    Opening and writing one scene, or fitting a state for one strip, then overlaps other scoring.
    """
    cores = thread_count(threads)
    with ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            handler.addFilter(outside_attempts)
            stack.callback(handler.removeFilter, outside_attempts)
        pool = ThreadPoolExecutor(cores, "hyperswath-scene")
        stack.callback(pool.shutdown, cancel_futures=True)
        yield StepPool(
            pool.submit, lambda done: done.result(), lambda: cores, max(1, cores // scenes), cores
        )
