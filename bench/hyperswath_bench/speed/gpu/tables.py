"""The GPU benchmark's tables. Only a Hyperswath back end is ever reported as ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hyperswath_bench.speed.gpu.camera_lines import FeedResult
from hyperswath_bench.speed.workloads import multiply_adds
from hyperswath_bench.timing import Timing
from hyperswath_core.model.student import Student
from hyperswath_runtime.backends.choice import CPU_ORDER
from hyperswath_runtime.backends.gpu.requirements import GPU_ORDER

PIXELS = 10_000
PIXEL, CONTEXT = "Pixel", "Context"
SIZES = ("parameters", "FLOPs/pixel")
SPEEDS = ("peak GPU MB", "batch 1, us", "batch 10,000, ns/pixel")
# The paper's figures for each mode, in the order of SIZES and then SPEEDS.
PAPER = {PIXEL: (0.08e6, 0.02e9, 45.0, 1.25, 15.0), CONTEXT: (1.85e6, 3.1e9, 620.0, 240.0, 1150.0)}
MOST_TIMES_THE_COPY = 1.3


@dataclass(frozen=True)
class Result:
    """The measurements of one case. `on_gpu` and `megabytes` are None where they were not taken."""

    host_to_host: Timing
    on_gpu: Timing | None
    megabytes: float | None
    error: float  # in log-odds


Results = dict[tuple[str, int, str], Result]  # keyed by mode, batch size and the path's name
Rows = list[dict[str, object]]


def headline_rows(feeds: Mapping[str, Sequence[FeedResult]]) -> Rows:
    """Return a row for each back end and feed. The bus's time is the quickest of all copies."""
    if not feeds:
        return [{"back end": "none, as no GPU back end ran", "met": False}]
    bus_s = min(result.copy_s for results in feeds.values() for result in results)
    return [
        {
            "back end": name,
            "input": str(result.feed),
            "host to host, median": 1e6 * result.host_to_host.median_s,
            "p99": 1e6 * result.host_to_host.p99_s,
            "its copy alone": 1e6 * result.copy_s,
            "times its copy": (ratio := result.host_to_host.median_s / result.copy_s),
            "target": MOST_TIMES_THE_COPY,
            "met": ratio <= MOST_TIMES_THE_COPY,
            "times the quickest copy": result.host_to_host.median_s / bus_s,
            "error in log-odds": result.error,
        }
        for name, results in feeds.items()
        for result in results
    ]


def mode_rows(results: Results, wanted_mode: str) -> Rows:
    return [
        {
            "batch": batch,
            "path": _label(name),
            "on the GPU, median": result.on_gpu and 1e6 * result.on_gpu.median_s,
            "on the GPU, p99": result.on_gpu and 1e6 * result.on_gpu.p99_s,
            "host to host, median": 1e6 * result.host_to_host.median_s,
            "host to host, p99": 1e6 * result.host_to_host.p99_s,
            "peak GPU MB": result.megabytes,
            "error in log-odds": result.error,
        }
        for (mode, batch, name), result in results.items()
        if mode == wanted_mode
    ]


def table_6_rows(results: Results, student: Student) -> Rows:
    """Set the paper's figures beside our quickest GPU back end, or if none ran, our CPU's."""
    rows = Rows()
    for mode in (PIXEL, CONTEXT):
        paper = dict(zip(SIZES + SPEEDS, PAPER[mode], strict=True))
        rows.append({"mode": mode, "source": "the paper, RTX 4090", **paper})
        if not (name := quickest(results, mode) or quickest(results, mode, CPU_ORDER)):
            continue
        row: dict[str, object] = {"mode": mode, "source": f"ours, {_label(name)}"}
        if mode == PIXEL:
            vectors = student.bias1, student.gain, student.shift, student.bias2, student.bias3
            products = multiply_adds(student)
            row |= zip(SIZES, (products + sum(map(len, vectors)), 2 * products), strict=True)
        one, full = (results[mode, batch, name] for batch in (1, PIXELS))
        speeds = 1e6 * one.host_to_host.median_s, 1e9 * full.host_to_host.median_s / PIXELS
        rows.append(row | dict(zip(SPEEDS, (full.megabytes, *speeds), strict=True)))
    return rows


def quickest(results: Results, mode: str, among: Sequence[str] = GPU_ORDER) -> str | None:
    """Return the back end that is fastest from host to host on the full batch, if any ran."""
    ran = [name for name in among if {(mode, 1, name), (mode, PIXELS, name)} <= set(results)]
    return min(ran, key=lambda n: results[mode, PIXELS, n].host_to_host.median_s, default=None)


def _label(name: str) -> str:
    return f"{name} (CPU)" if name in CPU_ORDER else name
