"""Times what adaptation adds to the whole of `detect` on one core."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hyperswath_bench.speed.surveys import default_model
from hyperswath_bench.speed.whole_commands import COMMAND, cost_of, lengthen, with_references
from hyperswath_bench.timing import time_in_turns
from hyperswath_core.model.model_file import save_model
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.table import Table

BAND_COUNTS, LINES, SAMPLES = (64, 224, 360), 200, 1000
MOST_ADDED = 0.25


def adaptation_speed(gigabytes: float, runs: int, parent: Path | None, progress: Progress) -> Table:
    """Tabulate the seconds with and without adaptation, for each band count."""
    rows = list[dict[str, object]]()
    for bands in BAND_COUNTS:
        progress(len(rows), len(BAND_COUNTS))
        with TemporaryDirectory(dir=parent) as name:
            scene, model, flight = (
                Path(name, "flight.hdr"),
                Path(name, "m.hsw"),
                simulate_flight(LINES, SAMPLES, bands, seed=1),
            )
            flight.write(scene)
            save_model(default_model(bands), model)
            pixels = 1e9 * lengthen(scene, flight, gigabytes) / flight.counts[0, 0].nbytes
            words = "detect", model, *with_references(scene), "-o", Path(name, "results")
            detect = partial(cost_of, *COMMAND, *words, "--backend", "numba", "--threads", 1)
            times = time_in_turns(
                {"frozen": partial(detect, "--frozen"), "adapting": detect}, runs, 1
            )
        frozen, adapting = (timing.median_s for timing in times.values())
        added = adapting / frozen - 1
        rows.append(
            {"bands": bands, "frozen, s": frozen, "adapting, s": adapting}
            | {"added, ns/pixel": 1e9 * (adapting - frozen) / pixels}
            | {f"share added (at most {MOST_ADDED})": added, "met": added <= MOST_ADDED}
        )
    progress(len(rows), len(BAND_COUNTS))
    return Table(f"detect on {gigabytes:g} GB of cached uint16 BIL, one thread, two classes", rows)
