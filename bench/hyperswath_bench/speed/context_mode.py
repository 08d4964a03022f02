"""Times the default model's Context Mode on one core, against its Pixel Mode."""

from functools import partial

from hyperswath_bench.speed.surveys import all_target, default_model
from hyperswath_bench.timing import time_in_turns
from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Mode
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_core.table import Table
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.detector import Detector

LINES, SAMPLES, BAND_COUNTS = 200, 1000, (64, 224, 360)
MOST_OVER_PIXEL = 60


def context_speed(runs: int, progress: Progress) -> Table:
    """Tabulate Context Mode's time per pixel, on a usual scene and on one that is all target."""
    rows = list[dict[str, object]]()
    for bands in BAND_COUNTS:
        progress(len(rows), len(BAND_COUNTS))
        flight = simulate_flight(LINES, SAMPLES, bands, seed=1)
        detector = Detector(
            default_model(bands), Calibration(flight.dark, flight.white), "numba", 1
        )
        contenders = {
            "Pixel Mode, frozen": partial(_score, detector, flight.counts, "pixel", True),
            "frozen": partial(_score, detector, flight.counts, "context", True),
            "adapting": partial(_score, detector, flight.counts, "context", False),
            "all target, frozen": partial(
                _score, detector, all_target(flight).counts, "context", True
            ),
        }
        times = time_in_turns(contenders, runs, turn=1)
        us = {name: timing.median_s * 1e6 / (LINES * SAMPLES) for name, timing in times.items()}
        slowest = max(us.values()) / us["Pixel Mode, frozen"]
        rows.append(
            {"bands": bands, **us, f"slowest over Pixel Mode (at most {MOST_OVER_PIXEL})": slowest}
            | {"met": slowest <= MOST_OVER_PIXEL}
        )
    progress(len(rows), len(BAND_COUNTS))
    return Table(f"Context Mode in us a pixel, on {LINES} x {SAMPLES} raw uint16 pixels", rows)


def _score(detector: Detector, cube: Array, mode: Mode, frozen: bool) -> None:
    Flight(detector, cube, frozen).score(mode)
