"""Times what adaptation adds to Pixel Mode on one core."""

from functools import partial

import numpy as np

from hyperswath_bench.speed.surveys import scene_and_points
from hyperswath_bench.speed.timing import time_in_turns
from hyperswath_core.arrays import Array
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.table import Table
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.detector import Detector
from hyperswath_train.build import build_model
from hyperswath_train.recipes import DEFAULT

SAMPLES, SURVEY_LINES, LINES, REPEATS = 500, 120, 480, 8
BAND_COUNTS = (64, 224)
MOST_ADDED = 0.25


def adaptation_speed(runs: int, progress: Progress) -> Table:
    """Tabulate the time per pixel with and without adaptation, for each band count.

    It trains a real model, because the work depends on how many pixels look like targets.
    """
    rows, pixels = list[dict[str, object]](), REPEATS * LINES * SAMPLES
    for bands in BAND_COUNTS:
        progress(len(rows), len(BAND_COUNTS))
        scene, points = scene_and_points(simulate_flight(SURVEY_LINES, SAMPLES, bands, seed=0))
        detector = Detector(build_model([scene], points, DEFAULT), scene.calibration, "numba", 1)
        bil = simulate_flight(LINES, SAMPLES, bands, seed=1).counts.transpose(0, 2, 1)
        cube = np.tile(bil, (REPEATS, 1, 1)).transpose(0, 2, 1)
        contenders = {
            name: partial(_score, detector, cube, name == "frozen")
            for name in ("frozen", "adapted")
        }
        times = time_in_turns(contenders, runs, turn=1)
        frozen, adapted = (times[name].median_s * 1e9 / pixels for name in contenders)
        added = adapted / frozen - 1
        rows.append(
            {"bands": bands, "frozen, ns/pixel": frozen, "adapted, ns/pixel": adapted}
            | {f"share added (at most {MOST_ADDED})": added, "met": added <= MOST_ADDED}
        )
    progress(len(rows), len(BAND_COUNTS))
    return Table(f"Pixel Mode on {pixels:,} raw uint16 BIL pixels, fitting included", rows)


def _score(detector: Detector, cube: Array, frozen: bool) -> None:
    Flight(detector, cube, frozen).score()
