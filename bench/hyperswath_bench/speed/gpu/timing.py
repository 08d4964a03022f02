"""The paper's timing protocol on a GPU: CUDA events around each run, and a wait after it."""

from collections.abc import Callable

import numpy as np
import torch

from hyperswath_bench.timing import Timing

HEAD_START_CYCLES = 1_000_000  # about half a millisecond


def time_events(call: Callable[[], object], runs: int, head_start: bool) -> Timing:
    """Time a call on torch's current stream.

    With a head start the GPU spins while Python queues the work, so only the GPU's time counts.
    """
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream, seconds = torch.cuda.current_stream(), []
    for _ in range(max(3, runs // 10) + runs):
        if head_start:
            torch.cuda._sleep(HEAD_START_CYCLES)
        start.record(stream)
        call()
        end.record(stream)
        end.synchronize()
        seconds.append(start.elapsed_time(end) / 1e3)
    return Timing(*np.percentile(seconds[-runs:], (50, 99)).tolist())


def copy_time(size: int, runs: int) -> float:
    """Return the median seconds to copy `size` bytes from pinned memory to the GPU."""
    host = torch.randint(256, (size,), dtype=torch.uint8).pin_memory()
    device = host.cuda()
    return time_events(lambda: device.copy_(host, non_blocking=True), runs, True).median_s


def multiply_add_rate() -> float:
    """Return the multiply-adds per second that cuBLAS reaches in a large FP32 matrix product."""
    side = 4096
    square = torch.randn(side, side, device="cuda")
    return side**3 / time_events(lambda: square @ square, 20, True).median_s


def free_bytes() -> int:
    return int(torch.cuda.mem_get_info()[0])
