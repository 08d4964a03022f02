"""Times Context Mode on one core, against the same work in eager torch and against Pixel Mode."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import torch

from hyperswath_bench.speed.surveys import scene_and_points
from hyperswath_bench.speed.timing import time_in_turns
from hyperswath_core.arrays import Array
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.scenes.windows import windows
from hyperswath_core.table import Table
from hyperswath_runtime.detector import Detector
from hyperswath_train.build import assemble_model
from hyperswath_train.data.bags import make_bags
from hyperswath_train.fitting.fit import fit
from hyperswath_train.networks.hypergraph_context import ContextNet
from hyperswath_train.recipes import DEFAULT

SIDE, BAND_COUNTS = 240, (64, 224)
TILE_SIDES = (20, 40, 60, 80, 120)  # torch is timed at each of these, and its best time counts


def context_speed(runs: int, progress: Progress) -> Table:
    """Tabulate Context Mode's time per pixel for each band count.

    It trains a real model, because the work depends on how many pixels look like targets.
    """
    rows = list[dict[str, object]]()
    for bands in BAND_COUNTS:
        progress(len(rows), len(BAND_COUNTS))
        survey, flight = (simulate_flight(SIDE, SIDE, bands, seed) for seed in (0, 1))
        scene, points = scene_and_points(survey)
        bags, calibration = make_bags([scene], points, 0), scene.calibration
        fitted = fit(bags, bands, DEFAULT, 0)
        detector = Detector(assemble_model(bags, points, fitted, 0), calibration, "numba", 1)
        contenders: dict[str, Callable[[], object]] = {
            f"torch {side}": partial(_eager, fitted.context, detector, flight.counts, side)
            for side in TILE_SIDES
        }
        contenders["ours"] = partial(detector.context, flight.counts)
        contenders["pixel"] = partial(detector.score, flight.counts)
        torch.set_num_threads(1)
        us = {
            name: t.median_s * 1e6 / SIDE**2 for name, t in time_in_turns(contenders, runs).items()
        }
        eager = min(value for name, value in us.items() if name.startswith("torch"))
        faster, slower = eager / us["ours"], us["ours"] / us["pixel"]
        rows.append(
            {"bands": bands, "ours, us/pixel": us["ours"], "torch, us/pixel": eager}
            | {
                "speed over torch (at least 1.7)": faster,
                "time over Pixel Mode (at most 60)": slower,
            }
            | {"met": faster >= 1.7 and slower <= 60}
        )
    progress(len(rows), len(BAND_COUNTS))
    return Table(f"Context Mode on {SIDE} x {SIDE} raw pixels, overlap included", rows)


@torch.inference_mode()
def _eager(net: ContextNet, detector: Detector, cube: Array, side: int) -> None:
    """Score the cube with the torch module, in tiles of `side` x `side` pixels."""
    shape = side + 2 * net.halo, side + 2 * net.halo
    for corner in product(range(-net.halo, SIDE - net.halo, side), repeat=2):
        (tile,) = windows(
            cube, np.array([corner]), shape, detector.calibration, detector.student.used
        )
        net(torch.from_numpy(tile))
