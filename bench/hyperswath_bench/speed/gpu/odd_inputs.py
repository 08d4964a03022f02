"""Times Pixel Mode on the GPU for scenes like users', beside the CPU and the copy to the GPU.

Times are from host to host: they include copying the counts in and the scores out. A strip is the
block of consecutive lines that one call scores.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from hyperswath_bench.speed.gpu.camera_lines import pinned
from hyperswath_bench.speed.gpu.tolerance import check_against_cpu
from hyperswath_bench.speed.input_cases import InputCase
from hyperswath_bench.speed.workloads import random_model
from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.gpu.driver import first_gpu
from hyperswath_runtime.detector import Detector

STRIP_PIXELS = 200_000
STRIPS = 3  # strips per scene, enough that the scene does not fit in the processor's cache


INPUTS = (
    InputCase(31, 677, "u2", "BIL", "pinned"),
    InputCase(425, 1013, "u2", "BIP", "pinned"),
    InputCase(31, 677, "u2", "BIL", "ordinary"),
    InputCase(31, 677, "u2", "BIL", "ordinary", blank=True),
    InputCase(31, 677, "u2", "BIL", "ordinary", classes=7),
    InputCase(103, 341, "f8", "BIP", "ordinary"),
    InputCase(120, 1093, "u2", "BSQ", "mapped"),
    InputCase(224, 1013, "u2", "BIL", "mapped"),
    InputCase(224, 753, ">i2", "BIP", "mapped"),
    InputCase(425, 599, "f4", "BIL", "mapped"),
)


def time_input(
    case: InputCase, units: tuple[int, int], backend: str, passes: int, bus_s_per_byte: float
) -> dict[str, object]:
    """Return a row of median ns per pixel, for long strips and for strips a tenth as long."""
    step = STRIP_PIXELS // case.samples
    raw, calibration = case.stored(STRIPS * step)
    model = random_model(case.bands, case.classes, units=units)
    gpu, cpu = (Detector(model, calibration, name) for name in (backend, "numba"))
    row: dict[str, object] = {"bands x samples": str(case)}
    with _scene(raw, case) as scene:
        strip = scene()[:step]
        check_against_cpu(gpu, gpu.score(strip), cpu.score(strip))
        for name, detector, lines in (
            (f"{STRIP_PIXELS // 10:,} pixels", gpu, step // 10),
            (f"{STRIP_PIXELS:,} pixels", gpu, step),
            (f"numba, {STRIP_PIXELS:,}", cpu, step),
        ):
            seconds = [s for _ in range(passes) for s in _strip_times(detector, scene(), lines)]
            row[name] = 1e9 * float(np.median(seconds)) / (lines * case.samples)
    return row | {"the bus alone": 1e9 * bus_s_per_byte * case.bands * raw.itemsize}


@contextmanager
def _scene(stored: Array, case: InputCase) -> Iterator[Callable[[], Array]]:
    """Yield a function that opens the scene.

    A file is mapped afresh each time, so that its page faults are timed too.
    """
    if case.memory == "mapped":
        with tempfile.TemporaryFile() as file:
            stored.tofile(file)
            yield lambda: case.as_cube(np.memmap(file, stored.dtype, "r", shape=stored.shape))
    else:
        held = pinned(first_gpu(), stored) if case.memory == "pinned" else stored
        yield lambda: case.as_cube(held)


def _strip_times(detector: Detector, cube: Array, lines: int) -> Iterator[float]:
    for first in range(0, len(cube) - lines + 1, lines):
        start = time.perf_counter()
        detector.score(cube[first : first + lines])
        yield time.perf_counter() - start
