"""Measures the time and private memory that the commands take on a long flight line on disk."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hyperswath_bench.speed.whole_commands import (
    COMMAND,
    CommandCost,
    cost_of,
    lengthen,
    with_references,
)
from hyperswath_bench.timing import time_in_turns
from hyperswath_core.model.model_file import load_model
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.simulator import SimulatedFlight, simulate_flight
from hyperswath_core.table import Table
from hyperswath_runtime.detector import Detector

LINES, SAMPLES = 200, 1000  # the size of the simulated flight that is repeated
SHARES = (0.25, 1.0)  # the file is measured at these fractions of the requested size
DETECT_RUNS = 2


def file_speed(
    gigabytes: float, bands: int, parent: Path | None, progress: Progress
) -> list[Table]:
    """Measure `info`, `train` and `detect` at two file sizes, and check them against the goals."""
    flight, rows, costs = simulate_flight(LINES, SAMPLES, bands), [], []
    with TemporaryDirectory(dir=parent) as name:
        scene = Path(name, "flight.hdr")
        flight.write(scene)
        for done, share in enumerate(SHARES):
            progress(done, len(SHARES))
            size = lengthen(scene, flight, share * gigabytes)
            costs.append((size, _measure(scene, flight)))
            rows += [
                {"cube GB": size, "command": command, "s": c.seconds, "private GB": c.private_gb}
                for command, c in costs[-1][1].items()
            ]
    progress(len(SHARES), len(SHARES))
    (small, small_costs), (large, large_costs) = costs
    torch_gb = cost_of(sys.executable, "-c", "import time, torch; time.sleep(0.1)").private_gb
    growth = large_costs["detect"].seconds / large / (small_costs["detect"].seconds / small)
    added = {name: large_costs[name].seconds - small_costs[name].seconds for name in large_costs}
    figures = [
        ("info, private GB", large_costs["info"].private_gb, 1.0),
        ("detect, private GB", large_costs["detect"].private_gb, 1.0),
        ("train, private GB over torch's own", large_costs["train"].private_gb - torch_gb, 1.0),
        ("train, s", large_costs["train"].seconds, 20.0),
        ("detect, s per GB, large over small", growth, 1.1),
        ("detect over the kernel, less start-up", added["detect"] / added["kernel"], 1.3),
        (
            "detect over the kernel",
            large_costs["detect"].seconds / large_costs["kernel"].seconds,
            1.3,
        ),
    ]
    verdicts: list[dict[str, object]] = [
        {"measure": name, "value": value, "at most": limit, "met": value <= limit}
        for name, value, limit in figures
    ]
    title = f"Whole commands on one thread: cached uint16 BIL, {SAMPLES} samples x {bands} bands"
    return [Table(title, rows), Table("Targets", verdicts)]


def _measure(header: Path, flight: SimulatedFlight) -> dict[str, CommandCost]:
    """Return each command's cost, and the time that the kernel alone would take on the file."""
    dark, white, points, model, output = (
        header.with_name(name) for name in ("dark.hdr", "white.hdr", "p.csv", "m.hsw", "results")
    )
    flight.write_points(points)
    scene = with_references(header)
    costs = {
        "info": cost_of(*COMMAND, "info", *scene),
        "train": cost_of(*COMMAND, "train", *scene, "--points", points, "-o", model),
    }
    opened = open_scene(header, dark, white)
    detector = Detector(load_model(model), opened.calibration, "numba", 1)
    batch = np.array(opened.cube[:10], order="K")
    detect = ("detect", model, *scene, "-o", output, "--backend", "numba", "--threads", 1)
    kernel, whole = [], []
    # Alternate the two, so that a slow spell of the machine affects both.
    for _ in range(DETECT_RUNS):
        timing = time_in_turns({"": lambda: detector.score(batch)}, 100)[""]
        kernel.append(timing.median_s * len(opened.cube) / len(batch))
        whole.append(cost_of(*COMMAND, *detect))
    best = CommandCost(min(run.seconds for run in whole), max(run.private_gb for run in whole))
    return costs | {"detect": best, "kernel": CommandCost(min(kernel), 0)}
