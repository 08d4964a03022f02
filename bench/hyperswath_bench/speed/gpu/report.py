"""Times the default model on the local GPU, and repeats the paper's table of speeds (Table 6).

Every installed back end is compared with the copy of its input alone, and with torch. A time "from
host to host" includes the copies to and from the GPU.
"""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions

import torch

from hyperswath_bench.speed.gpu import tables
from hyperswath_bench.speed.gpu.camera_lines import FEEDS, time_feed
from hyperswath_bench.speed.gpu.cases import (
    LINES,
    SAMPLES,
    Case,
    context_cases,
    corner,
    default_model,
    pixel_cases,
)
from hyperswath_bench.speed.gpu.odd_inputs import INPUTS, time_input
from hyperswath_bench.speed.gpu.tables import CONTEXT, PIXEL, PIXELS, Result, Results
from hyperswath_bench.speed.gpu.timing import copy_time, free_bytes, multiply_add_rate, time_events
from hyperswath_bench.speed.workloads import multiply_adds
from hyperswath_core.errors import BackendError
from hyperswath_core.progress import Progress
from hyperswath_core.table import Table
from hyperswath_runtime.backends.gpu.driver import first_gpu
from hyperswath_runtime.backends.gpu.requirements import GPU_ORDER, installed
from hyperswath_runtime.detector import Detector

log = logging.getLogger(__name__)

LONG_COPY_BYTES = 1 << 26
LIBRARIES = {"onnxruntime-gpu", "tensorrt", "tensorrt_rtx", "triton"}


def gpu_speed(bands: int, runs: int, progress: Progress) -> list[Table]:
    if not torch.cuda.is_available():
        raise BackendError(f"The benchmark needs a CUDA build of torch, not {torch.__version__}.")
    torch.set_float32_matmul_precision("highest")
    gpu, (model, survey) = first_gpu(), default_model(bands)
    units = len(model.student.bias1), len(model.student.bias2)
    cases, results = [*pixel_cases(model, survey, gpu), *context_cases(model, survey)], Results()
    steps, feeds, input_rows = len(cases) + len(INPUTS), {}, []
    raw, calibration = corner(survey, LINES, SAMPLES)
    for name in filter(installed, GPU_ORDER):
        with _left_out_if_it_fails(name, "the headline"):
            detector = Detector(model, calibration, name)
            feeds[name] = [time_feed(feed, detector, gpu, raw, runs) for feed in FEEDS]
    with torch.cuda.stream(torch.cuda.Stream()):
        copy_s, fma_s = copy_time(raw.nbytes, runs), 1 / multiply_add_rate()
        for done, case in enumerate(cases):
            progress(done, steps)
            with _left_out_if_it_fails(case.name, f"{case.mode} Mode"):
                results[case.mode, case.batch, case.name] = _measure(case, runs)
    if backend := tables.quickest(results, PIXEL):
        bus_s = copy_time(LONG_COPY_BYTES, 20) / LONG_COPY_BYTES
        for done, input_case in enumerate(INPUTS, len(cases)):
            progress(done, steps)
            input_rows.append(time_input(input_case, units, backend, 1 + runs // 100, bus_s))
    progress(steps, steps)
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in LIBRARIES})
    limits = {
        "copy of the counts from pinned memory": copy_s / PIXELS,
        "the student's multiply-adds at cuBLAS's FP32 rate": fma_s * multiply_adds(model.student),
    }
    setting = f"{bands} bands, {runs} runs, in us"
    student = f"{units[0]} and {units[1]} units"
    return [
        Table("GPU", [{"name": gpu.name, "software": ", ".join(versions), "student": student}]),
        Table(f"{LINES} lines of {SAMPLES:,} samples, {setting}", tables.headline_rows(feeds)),
        Table(f"Pixel Mode on one pinned block, {setting}", tables.mode_rows(results, PIXEL)),
        Table(f"Context Mode, {setting}", tables.mode_rows(results, CONTEXT)),
        Table("Limits", [{"limit": name, "ns/pixel": 1e9 * s} for name, s in limits.items()]),
        Table(
            f"Other inputs from host to host, on {backend or 'no GPU back end'}, ns/pixel",
            input_rows,
        ),
        Table("Table 6, from host to host", tables.table_6_rows(results, model.student)),
    ]


@contextmanager
def _left_out_if_it_fails(path: str, table: str) -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        log.warning("%s is left out of %s. %s", path, table, error)


def _measure(case: Case, runs: int) -> Result:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    free, path = free_bytes(), case.make()
    host_to_host = time_events(path.host_to_host, runs, head_start=False)
    error = case.wanted.verify(path.host_to_host(), "It")
    megabytes = None
    if case.name in GPU_ORDER:
        # Our back ends free no GPU memory while they live, so the drop in free memory is the peak.
        megabytes = (free - free_bytes()) / 1e6
    elif path.on_gpu:
        megabytes = torch.cuda.max_memory_allocated() / 1e6
    on_gpu = time_events(path.on_gpu(), runs, True) if path.on_gpu else None
    return Result(host_to_host, on_gpu, megabytes, error)
