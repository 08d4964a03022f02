"""The paper's timing protocol: warm-up runs, then the median and p99 of timed runs."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hyperswath_core.tiling import spans

TURN = 25  # runs of one contender before the next has its turn


@dataclass(frozen=True)
class Timing:
    median_s: float
    p99_s: float


def race(contenders: Mapping[str, Callable[[], object]], runs: int) -> dict[str, Timing]:
    """Time each call. They take turns, so that a slow spell of the machine hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for call in contenders.values():
        for _ in range(max(1, runs // 10)):
            call()
    for turn in spans(runs, TURN):
        for name, call in contenders.items():
            for _ in range(turn.start, turn.stop):
                start = time.perf_counter()
                call()
                seconds[name].append(time.perf_counter() - start)
    return {name: Timing(*np.percentile(s, (50, 99)).tolist()) for name, s in seconds.items()}
