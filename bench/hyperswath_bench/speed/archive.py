"""Measures the speed-up on an archive from a second Dask worker, or a second local core."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from hyperswath_bench.speed.local_cluster import local_cluster
from hyperswath_bench.speed.whole_commands import COMMAND, cost_of, lengthen
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.table import Table

LINES, SAMPLES, BANDS = 200, 1000, 224  # the size of the simulated flight that is repeated
# STIM runs on STIM_SHARE as much data as `detect`. LEAST_SCALING is the goal for two workers.
SCENES, STIM_SHARE, LEAST_SCALING = 8, 0.3, 1.7
SETUPS = ("one core", "two cores", "one worker", "two workers")


def archive_speed(gigabytes: float, parent: Path | None, progress: Progress) -> list[Table]:
    """Time `detect` and `stim` in each setup, on temporary files that are written in `parent`."""
    with TemporaryDirectory(dir=parent) as name:
        cases, seconds = _cases(Path(name), gigabytes), dict[tuple[str, str], float]()

        def time_all(setup: str, *options: object) -> None:
            for case, arguments in cases.items():
                shutil.rmtree(output := Path(name, "results"), ignore_errors=True)
                _read_into_cache(Path(str(arguments[-1]), "0.img"))
                seconds[case, setup] = cost_of(*COMMAND, *arguments, "-o", output, *options).seconds
                progress(len(seconds), len(cases) * len(SETUPS))

        for threads, setup in enumerate(SETUPS[:2], 1):
            time_all(setup, "--threads", threads)
        with local_cluster() as cluster:
            for setup in SETUPS[2:]:
                cluster.add_workers(1)
                _warm_up(Path(name), "--scheduler", cluster.address)
                time_all(setup, "--scheduler", cluster.address)
    rows: list[dict[str, object]] = []
    for case in cases:
        row = {setup: seconds[case, setup] for setup in SETUPS}
        cores, workers = (row[one] / row[two] for one, two in (SETUPS[:2], SETUPS[2:]))
        gains = {"cores' gain": cores, "workers' gain": workers}
        rows.append({"": case, **row, **gains, f">= {LEAST_SCALING}": workers >= LEAST_SCALING})
    return [Table(f"Whole commands, in s: cached uint16 BIL, {SAMPLES} x {BANDS} bands", rows)]


def _cases(folder: Path, gigabytes: float) -> dict[str, tuple[object, ...]]:
    """Train a model and write the scenes. Return each case's command arguments, by its label."""
    flight, cases = simulate_flight(LINES, SAMPLES, BANDS), {}
    flight.write(folder / "short.hdr")
    flight.write_points(folder / "points.csv")
    points = ("--points", folder / "points.csv", "-o", folder / "model.hsw")
    cost_of(*COMMAND, "train", folder / "short.hdr", *_references(folder), *points)
    for arguments, size in zip(_commands(folder), (gigabytes, STIM_SHARE * gigabytes), strict=True):
        for count in (SCENES, 1):
            (scenes := folder / f"{arguments[0]}-{count}").mkdir()
            flight.write(header := folder / f"{scenes.name}.hdr")
            total = count * lengthen(header, flight, size / count)
            _link_copies(header, scenes, count)
            label = f"{arguments[0]}, {total:.1f} GB in {count} scene{'s' * (count > 1)}"
            cases[label] = (*arguments, scenes)
    os.sync()  # otherwise writing the files to disk would slow the first runs
    _warm_up(folder)
    return cases


def _warm_up(folder: Path, *options: object) -> None:
    """Run both commands on a few short scenes, so that every worker has loaded the kernels."""
    if not (scenes := folder / "warm-up").exists():
        scenes.mkdir()
        _link_copies(folder / "short.hdr", scenes, 4)
    for arguments in _commands(folder):
        with TemporaryDirectory(dir=folder) as output:
            cost_of(*COMMAND, *arguments, scenes, "-o", output, *options)


def _read_into_cache(data: Path) -> None:
    """Read the file into the page cache, from which the other cases may have evicted it."""
    with data.open("rb") as file:
        while file.read(1 << 20):
            pass


def _link_copies(header: Path, folder: Path, count: int) -> None:
    for number in range(count):
        for suffix in (".hdr", ".img"):
            os.link(header.with_suffix(suffix), folder / f"{number}{suffix}")


def _commands(folder: Path) -> list[tuple[object, ...]]:
    model = ("detect", folder / "model.hsw", "--backend", "numba")
    return [(*arguments, *_references(folder)) for arguments in (model, ("stim",))]


def _references(folder: Path) -> tuple[object, ...]:
    return "--dark", folder / "dark.hdr", "--white", folder / "white.hdr"
