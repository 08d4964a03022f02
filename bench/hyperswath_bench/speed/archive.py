"""How much a second Dask worker, or a second local core, gains on an archive."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from hyperswath_bench.speed.local_cluster import local_cluster
from hyperswath_bench.speed.whole_commands import COMMAND, cost_of, lengthen
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.table import Table

LINES, SAMPLES, BANDS = 200, 1000, 224  # of the stretch that is repeated
SCENES, STIM_SHARE, LEAST_SCALING = 8, 0.3, 1.7
WAYS = ("one core", "two cores", "one worker", "two workers")


def archive_speed(gigabytes: float, parent: Path | None, progress: Progress) -> list[Table]:
    with TemporaryDirectory(dir=parent) as name:
        cases, seconds = _cases(Path(name), gigabytes), dict[tuple[str, str], float]()

        def time_all(way: str, *options: object) -> None:
            for case, words in cases.items():
                shutil.rmtree(output := Path(name, "results"), ignore_errors=True)
                _cache(Path(str(words[-1]), "0.img"))
                seconds[case, way] = cost_of(*COMMAND, *words, "-o", output, *options).seconds
                progress(len(seconds), len(cases) * len(WAYS))

        for threads, way in enumerate(WAYS[:2], 1):
            time_all(way, "--threads", threads)
        with local_cluster() as cluster:
            for way in WAYS[2:]:
                cluster.add_workers(1)
                _warm_up(Path(name), "--scheduler", cluster.address)
                time_all(way, "--scheduler", cluster.address)
    rows: list[dict[str, object]] = []
    for case in cases:
        row = {way: seconds[case, way] for way in WAYS}
        cores, workers = (row[one] / row[two] for one, two in (WAYS[:2], WAYS[2:]))
        gains = {"cores' gain": cores, "workers' gain": workers}
        rows.append({"": case, **row, **gains, f">= {LEAST_SCALING}": workers >= LEAST_SCALING})
    return [Table(f"Whole commands, in s: cached uint16 BIL, {SAMPLES} x {BANDS} bands", rows)]


def _cases(folder: Path, gigabytes: float) -> dict[str, tuple[object, ...]]:
    flight, cases = simulate_flight(LINES, SAMPLES, BANDS), {}
    flight.write(folder / "short.hdr")
    flight.write_points(folder / "points.csv")
    points = ("--points", folder / "points.csv", "-o", folder / "model.hsw")
    cost_of(*COMMAND, "train", folder / "short.hdr", *_references(folder), *points)
    for words, size in zip(_commands(folder), (gigabytes, STIM_SHARE * gigabytes), strict=True):
        for count in (SCENES, 1):
            (scenes := folder / f"{words[0]}-{count}").mkdir()
            flight.write(header := folder / f"{scenes.name}.hdr")
            total = count * lengthen(header, flight, size / count)
            _repeat(header, scenes, count)
            label = f"{words[0]}, {total:.1f} GB in {count} scene{'s' * (count > 1)}"
            cases[label] = (*words, scenes)
    os.sync()  # or writing back would slow the first runs
    _warm_up(folder)
    return cases


def _warm_up(folder: Path, *options: object) -> None:
    """So that every worker has loaded the kernels."""
    if not (scenes := folder / "warm-up").exists():
        scenes.mkdir()
        _repeat(folder / "short.hdr", scenes, 4)
    for words in _commands(folder):
        with TemporaryDirectory(dir=folder) as output:
            cost_of(*COMMAND, *words, scenes, "-o", output, *options)


def _cache(data: Path) -> None:
    """The other cases may have pushed it out of memory."""
    with data.open("rb") as file:
        while file.read(1 << 20):
            pass


def _repeat(header: Path, folder: Path, count: int) -> None:
    for number in range(count):
        for suffix in (".hdr", ".img"):
            os.link(header.with_suffix(suffix), folder / f"{number}{suffix}")


def _commands(folder: Path) -> list[tuple[object, ...]]:
    model = ("detect", folder / "model.hsw", "--backend", "numba")
    return [(*words, *_references(folder)) for words in (model, ("stim",))]


def _references(folder: Path) -> tuple[object, ...]:
    return "--dark", folder / "dark.hdr", "--white", folder / "white.hdr"
