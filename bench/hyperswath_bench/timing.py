"""The paper's timing protocol: warm-up runs, then the median and p99 of timed runs."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import spans


@dataclass(frozen=True)
class Timing:
    median_s: float
    p99_s: float


def time_in_turns(
    contenders: Mapping[str, Callable[[], object]], runs: int, turn: int = 25
) -> dict[str, Timing]:
    """Time each call `runs` times, after a warm-up.

    The calls take turns of `turn` runs each, so that a slow spell of the machine affects all alike.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for call in contenders.values():
        for _ in range(max(1, runs // 10)):
            call()
    for span in spans(runs, turn):
        for name, call in contenders.items():
            for _ in range(span.start, span.stop):
                start = time.perf_counter()
                call()
                seconds[name].append(time.perf_counter() - start)
    return {name: Timing(*np.percentile(s, (50, 99)).tolist()) for name, s in seconds.items()}
