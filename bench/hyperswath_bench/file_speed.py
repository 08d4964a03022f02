"""Time and private memory of the commands on a flight line on disk."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np

from hyperswath_bench.flight import Flight, simulate_flight
from hyperswath_bench.report import Table
from hyperswath_bench.timing import race
from hyperswath_core.envi import AXES
from hyperswath_core.errors import HyperswathError
from hyperswath_core.model_file import load_model
from hyperswath_core.open_scene import open_scene
from hyperswath_core.tiling import Progress
from hyperswath_runtime.detector import Detector

LINES, SAMPLES = 200, 1000  # of the stretch that is repeated
SHARES = (0.25, 1.0)  # of the size asked for
DETECT_RUNS = 2
COMMAND = ("-m", "hyperswath")


@dataclass(frozen=True)
class Cost:
    seconds: float
    private_gb: float


def file_speed(
    gigabytes: float, bands: int, parent: Path | None, progress: Progress
) -> list[Table]:
    if not Path("/proc/self/status").exists():
        raise HyperswathError("Private memory is read from /proc, so this needs Linux.")
    flight, rows, costs = simulate_flight(LINES, SAMPLES, bands), [], []
    with TemporaryDirectory(dir=parent) as name:
        scene = Path(name, "flight.hdr")
        flight.write(scene)
        for done, share in enumerate(SHARES):
            progress(done, len(SHARES))
            size = _lengthen(scene, flight, share * gigabytes)
            costs.append((size, _measure(scene, flight)))
            rows += [
                {"cube GB": size, "command": command, "s": c.seconds, "private GB": c.private_gb}
                for command, c in costs[-1][1].items()
            ]
    progress(len(SHARES), len(SHARES))
    (small, before), (large, cost) = costs
    torch = _run("-c", "import time, torch; time.sleep(0.1)").private_gb
    growth = cost["detect"].seconds / large / (before["detect"].seconds / small)
    added = {name: cost[name].seconds - before[name].seconds for name in cost}
    figures = [
        ("info, private GB", cost["info"].private_gb, 1.0),
        ("detect, private GB", cost["detect"].private_gb, 1.0),
        ("train, private GB over torch's own", cost["train"].private_gb - torch, 1.0),
        ("detect, s per GB, large over small", growth, 1.1),
        ("detect over the kernel, less start-up", added["detect"] / added["kernel"], 1.3),
        ("detect over the kernel", cost["detect"].seconds / cost["kernel"].seconds, 1.3),
    ]
    verdicts: list[dict[str, object]] = [
        {"measure": name, "value": value, "at most": most, "met": value <= most}
        for name, value, most in figures
    ]
    title = f"Whole commands on one thread: cached uint16 BIL, {SAMPLES} samples x {bands} bands"
    return [Table(title, rows), Table("Targets", verdicts)]


def _lengthen(header: Path, flight: Flight, gigabytes: float) -> float:
    """Repeat the flight in its file up to this size. Only the first stretch holds targets."""
    plain, (line, sample, _) = flight.counts.copy(), flight.targets.T
    plain[line, sample] = plain[line + 1, sample]
    stretch = np.ascontiguousarray(plain.transpose(AXES["bil"]))
    with header.with_suffix(".img").open("ab") as file:
        while file.tell() < gigabytes * 1e9:
            file.write(stretch.data)
        size = file.tell()
    lines = f"lines = {size // stretch[0].nbytes}"
    header.write_text(re.sub(r"lines = \d+", lines, header.read_text()))
    return size / 1e9


def _measure(header: Path, flight: Flight) -> dict[str, Cost]:
    dark, white, points, model, output = (
        header.with_name(name) for name in ("dark.hdr", "white.hdr", "p.csv", "m.hsw", "results")
    )
    flight.write_points(points)
    scene = (header, "--dark", dark, "--white", white)
    costs = {
        "info": _run(*COMMAND, "info", *scene),
        "train": _run(*COMMAND, "train", *scene, "--points", points, "-o", model),
    }
    opened = open_scene(header, dark, white)
    detector = Detector(load_model(model), opened.calibration, "numba", 1)
    batch = np.array(opened.cube[:10], order="K")
    detect = ("detect", model, *scene, "-o", output, "--backend", "numba", "--threads", 1)
    kernel, whole = [], []
    for _ in range(DETECT_RUNS):  # in turns, so that a slow spell of the machine hits both
        timing = race({"": lambda: detector.score(batch)}, 100)[""]
        kernel.append(timing.median_s * len(opened.cube) / len(batch))
        whole.append(_run(*COMMAND, *detect))
    best = Cost(min(run.seconds for run in whole), max(run.private_gb for run in whole))
    return costs | {"detect": best, "kernel": Cost(min(kernel), 0)}


def _run(*arguments: object) -> Cost:
    """Private memory is the peak of RssAnon: mapped pages of the file are the kernel's to drop."""
    start, peak = time.perf_counter(), 0
    with TemporaryFile() as printed:
        words = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(words, stdout=printed, stderr=printed) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
                time.sleep(0.01)
        if process.returncode:
            printed.seek(0)
            raise HyperswathError(f"{' '.join(words)} failed: {printed.read().decode()}")
    return Cost(time.perf_counter() - start, peak * 1024 / 1e9)
