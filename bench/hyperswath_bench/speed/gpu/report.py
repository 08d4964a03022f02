"""Repeats the paper's table of model sizes and speeds (Table 6) on the local GPU.

Every installed back end is compared with torch, and with the limits that the GPU's copy rate and
arithmetic rate set. A time "from host to host" includes the copies to and from the GPU.
"""

import gc
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distributions

import numpy as np
import torch
from hyperswath_train.networks.context import ContextNet
from torch.utils.flop_counter import FlopCounterMode

from hyperswath_bench.speed.gpu import scoring_paths
from hyperswath_bench.speed.gpu.odd_inputs import INPUTS, time_input
from hyperswath_bench.speed.gpu.scoring_paths import ScoringPath, pinned
from hyperswath_bench.speed.gpu.timing import copy_time, free_bytes, multiply_add_rate, time_events
from hyperswath_bench.speed.timing import Timing
from hyperswath_bench.speed.workloads import multiply_adds, raw_lines
from hyperswath_core.arrays import Array
from hyperswath_core.errors import BackendError
from hyperswath_core.model.model import Model
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.progress import Progress
from hyperswath_core.table import Table
from hyperswath_runtime.backends.choice import CPU_ORDER
from hyperswath_runtime.backends.gpu.driver import first_gpu
from hyperswath_runtime.backends.gpu.requirements import GPU_ORDER, installed
from hyperswath_train.networks.student import reference_scores
from hyperswath_train.recipes import BAG_SIDE

log = logging.getLogger(__name__)

PIXELS = 10_000
LONG_COPY_BYTES = 1 << 26
PIXEL, CONTEXT = "Pixel", "Context"
EAGER, GRAPHED = "torch eager", "torch, CUDA graph"
LIBRARIES = {"onnxruntime-gpu", "tensorrt", "tensorrt_rtx", "triton"}
SIZES = ("parameters", "FLOPs/pixel")
SPEEDS = ("peak GPU MB", "batch 1, us", "batch 10,000, ns/pixel")
# The paper's figures for each mode, in the order of SIZES and then SPEEDS.
PAPER = {PIXEL: (0.08e6, 0.02e9, 45.0, 1.25, 15.0), CONTEXT: (1.85e6, 3.1e9, 620.0, 240.0, 1150.0)}
MOST_NS_PER_PIXEL, LEAST_RATIO = 7.5, 2.0


@dataclass(frozen=True)
class Case:
    """One scoring path to time at one batch size, with the scores that it must reproduce."""

    mode: str
    batch: int  # in pixels; 1 means one spectrum, or in Context Mode one 5 x 5 bag
    name: str
    make: Callable[[], ScoringPath]
    wanted: ModelTestVectors


@dataclass(frozen=True)
class Result:
    """The measurements of one case. `on_gpu` and `megabytes` are None for a CPU path."""

    host_to_host: Timing
    on_gpu: Timing | None
    megabytes: float | None
    error: float  # in probability


Results = dict[tuple[str, int, str], Result]  # keyed by mode, batch size and the path's name


def gpu_speed(bands: int, runs: int, progress: Progress) -> list[Table]:
    if not torch.cuda.is_available():
        raise BackendError(f"The benchmark needs a CUDA build of torch, not {torch.__version__}.")
    torch.set_float32_matmul_precision("highest")
    model, net = scoring_paths.paper_model(bands)
    cases, results = [*_pixel_cases(model), *_context_cases(model, net)], Results()
    steps, input_rows = len(cases) + len(INPUTS), []
    with torch.cuda.stream(torch.cuda.Stream()):
        copy_s, fma_s = copy_time(2 * PIXELS * bands, runs), 1 / multiply_add_rate()
        for done, case in enumerate(cases):
            progress(done, steps)
            try:
                results[case.mode, case.batch, case.name] = _measure(case, runs)
            except BackendError as error:
                log.warning("%s is left out of %s Mode. %s", case.name, case.mode, error)
    if backend := _quickest(results, PIXEL):
        bus_s = copy_time(LONG_COPY_BYTES, 20) / LONG_COPY_BYTES
        for done, input_case in enumerate(INPUTS, len(cases)):
            progress(done, steps)
            input_rows.append(time_input(input_case, backend, 1 + runs // 100, bus_s))
    progress(steps, steps)
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in LIBRARIES})
    limits = {
        "copy of the counts from pinned memory": copy_s / PIXELS,
        "the student's multiply-adds at cuBLAS's FP32 rate": fma_s * multiply_adds(model.student),
    }
    return [
        Table("GPU", [{"name": first_gpu().name, "software": ", ".join(versions)}]),
        *(
            Table(f"{mode} Mode, {bands} bands, {runs} runs, in us", _rows(results, mode))
            for mode in (PIXEL, CONTEXT)
        ),
        Table("Limits", [{"limit": name, "ns/pixel": 1e9 * s} for name, s in limits.items()]),
        Table(
            f"Other inputs from host to host, on {backend or 'no GPU back end'}, ns/pixel",
            input_rows,
        ),
        Table("Table 6, with our quickest GPU path from host to host", _table_6(results, net)),
        Table("Targets, which are set for 64 bands", _targets(results)),
    ]


def _pixel_cases(model: Model) -> list[Case]:
    cases, student = [], model.student
    for lines, samples in ((1, 1), (10, PIXELS // 10)):
        raw, calibration = raw_lines(lines, samples, student.bands)
        counts = pinned(raw.transpose(0, 2, 1)).transpose(0, 2, 1)
        gain, offset = calibration.affine(student.used)
        scores = reference_scores(student, raw * gain + offset)
        wanted, arguments = ModelTestVectors(raw, scores, 1e-5), (model, calibration, counts)
        names = [*filter(installed, GPU_ORDER), *CPU_ORDER]
        paths = {name: partial(scoring_paths.our_pixels, name, *arguments) for name in names}
        for name in (EAGER, GRAPHED):
            paths[name] = partial(scoring_paths.torch_pixels, name == GRAPHED, *arguments)
        cases += [Case(PIXEL, lines * samples, *path, wanted) for path in paths.items()]
    return cases


def _context_cases(model: Model, net: ContextNet) -> list[Case]:
    cases = []
    for batch, side in ((1, BAG_SIDE), (PIXELS, round(PIXELS**0.5))):
        tile = pinned(_tile(side, model.student.bands))
        scores = net(torch.from_numpy(tile)).numpy()
        wanted = ModelTestVectors(tile, scores, model.vectors["context"].tolerance)
        names = [*filter(installed, ["onnx-cuda"]), "onnx"]
        paths = {name: partial(scoring_paths.our_context, name, model, tile) for name in names}
        for name in (EAGER, GRAPHED):
            paths[name] = partial(scoring_paths.torch_context, name == GRAPHED, net, tile)
        cases += [Case(CONTEXT, batch, *path, wanted) for path in paths.items()]
    return cases


def _tile(side: int, bands: int) -> Array:
    return np.random.default_rng(0).uniform(0, 0.8, (side, side, bands)).astype(np.float32)


def _measure(case: Case, runs: int) -> Result:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    free, path = free_bytes(), case.make()
    host_to_host = time_events(path.host_to_host, runs, head_start=False)
    error = case.wanted.verify(path.host_to_host(), "It")
    if not path.on_gpu:
        return Result(host_to_host, None, None, error)
    # Our back ends free no GPU memory while they live, so the drop in free memory is their peak.
    ours = case.name in GPU_ORDER
    megabytes = (free - free_bytes() if ours else torch.cuda.max_memory_allocated()) / 1e6
    return Result(host_to_host, time_events(path.on_gpu(), runs, True), megabytes, error)


def _rows(results: Results, wanted_mode: str) -> list[dict[str, object]]:
    return [
        {
            "batch": batch,
            "path": name if result.on_gpu else f"{name} (CPU)",
            "on the GPU, median": result.on_gpu and 1e6 * result.on_gpu.median_s,
            "on the GPU, p99": result.on_gpu and 1e6 * result.on_gpu.p99_s,
            "host to host, median": 1e6 * result.host_to_host.median_s,
            "host to host, p99": 1e6 * result.host_to_host.p99_s,
            "peak GPU MB": result.megabytes,
            "error in probability": result.error,
        }
        for (mode, batch, name), result in results.items()
        if mode == wanted_mode
    ]


def _table_6(results: Results, net: ContextNet) -> list[dict[str, object]]:
    rows = list[dict[str, object]]()
    bag = torch.from_numpy(_tile(BAG_SIDE, len(net.mean)))
    trained = [p for name, p in net.named_parameters() if ".average." not in name]
    for mode, module, weights in (
        (PIXEL, net.student, net.student.parameters()),
        (CONTEXT, net, trained),
    ):
        with FlopCounterMode(display=False) as counter:
            module(bag)
        row: dict[str, object] = {"mode": mode, "source": "ours"}
        sizes = float(sum(p.numel() for p in weights)), counter.get_total_flops() / BAG_SIDE**2
        row |= zip(SIZES, sizes, strict=True)
        # Report one of our back ends if any ran. torch is only there for comparison.
        if name := _quickest(results, mode) or (GRAPHED if (mode, 1, GRAPHED) in results else None):
            one, full = (results[mode, batch, name] for batch in (1, PIXELS))
            speeds = 1e6 * one.host_to_host.median_s, 1e9 * full.host_to_host.median_s / PIXELS
            row["source"] = f"ours, {name}"
            row |= zip(SPEEDS, (full.megabytes, *speeds), strict=True)
        paper = dict(zip(SIZES + SPEEDS, PAPER[mode], strict=True))
        rows += [{"mode": mode, "source": "the paper, RTX 4090", **paper}, row]
    return rows


def _quickest(results: Results, mode: str) -> str | None:
    """Return the GPU back end that is fastest from host to host on the full batch, if any ran."""
    ran = [name for name in GPU_ORDER if {(mode, 1, name), (mode, PIXELS, name)} <= set(results)]
    return min(ran, key=lambda n: results[mode, PIXELS, n].host_to_host.median_s, default=None)


def _targets(results: Results) -> list[dict[str, object]]:
    if not (name := _quickest(results, PIXEL)):
        return [{"measure": "none, as no GPU back end ran"}]
    ns = 1e9 * results[PIXEL, PIXELS, name].host_to_host.median_s / PIXELS
    rows = [(f"{name}, host to host, ns/pixel", ns, MOST_NS_PER_PIXEL, ns <= MOST_NS_PER_PIXEL)]
    times = {
        n: r.on_gpu.median_s
        for (*mode_and_batch, n), r in results.items()
        if mode_and_batch == [PIXEL, PIXELS] and r.on_gpu
    }
    for peer in (GRAPHED, "tensorrt"):
        if peer in times and peer != name:
            ratio = times[peer] / times[name]
            rows.append(
                (f"{name} on the GPU, speed over {peer}", ratio, LEAST_RATIO, ratio >= LEAST_RATIO)
            )
    return [dict(zip(("measure", "value", "target", "met"), row, strict=True)) for row in rows]
