"""Times whole `detect` commands against those of another install, such as an earlier release."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hyperswath_bench.speed.surveys import all_target
from hyperswath_bench.speed.whole_commands import COMMAND, cost_of, lengthen, with_references
from hyperswath_bench.timing import time_in_turns
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.table import Table

LINES, SAMPLES = 200, 1000  # the size of the simulated flight that is repeated
LEAST_SPEED_UP = 3.0
# Each case has a mode, whether every pixel is a target, and its share of the requested size.
CASES = (("pixel", False, 1.0), ("context", False, 0.1), ("context", True, 0.03))


def release_speed(
    other: Path, gigabytes: float, bands: int, runs: int, parent: Path | None, progress: Progress
) -> Table:
    """Tabulate both installs' seconds. Each trains its own default model on the same survey."""
    installs, rows = {"other": (other,), "this": COMMAND}, list[dict[str, object]]()
    survey, flight = (simulate_flight(LINES, SAMPLES, bands, seed) for seed in (0, 1))
    with TemporaryDirectory(dir=parent) as name:
        scene, points = Path(name, "flight.hdr"), Path(name, "points.csv")
        survey.write(scene)
        survey.write_points(points)
        for install, command in installs.items():
            cost_of(
                *command,
                "train",
                *with_references(scene),
                "--points",
                points,
                "-o",
                f"{name}/{install}.hsw",
            )
        for mode, is_all_target, share in CASES:
            progress(len(rows), len(CASES))
            (lines := all_target(flight) if is_all_target else flight).write(scene)
            size = lengthen(scene, lines, share * gigabytes)
            options = *with_references(scene), "--mode", mode, "--backend", "numba", "--threads", 1
            calls = {
                install: partial(
                    cost_of,
                    *command,
                    "detect",
                    f"{name}/{install}.hsw",
                    *options,
                    "-o",
                    f"{name}/{install}",
                )
                for install, command in installs.items()
            }
            theirs, ours = (timing.median_s for timing in time_in_turns(calls, runs, 1).values())
            rows.append(
                {"mode": mode, "scene": "all target" if is_all_target else "usual", "GB": size}
                | {"other, s": theirs, "this, s": ours}
                | {
                    f"speed-up (at least {LEAST_SPEED_UP:g})": theirs / ours,
                    "met": theirs / ours >= LEAST_SPEED_UP,
                }
            )
    progress(len(rows), len(CASES))
    return Table(
        f"detect on one thread: cached uint16 BIL, {SAMPLES} samples x {bands} bands", rows
    )
