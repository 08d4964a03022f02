"""Times STIM against a plain loop over its definition, and Spectral Python's windowed RX."""

import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import gaussian_filter

from hyperswath_bench.peers.stim_loop import descriptors_by_loop
from hyperswath_bench.timing import time_in_turns
from hyperswath_core.arrays import Array
from hyperswath_core.progress import Progress
from hyperswath_core.table import Table
from hyperswath_runtime.stim.descriptors import stim_descriptors
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_runtime.stim.window_size import RADIUS
from hyperswath_runtime.threads import available_cores

SIDE, LOOP_SIDE, TILE_SIDE = 288, 16, 64
OUR_RUNS = 5  # our descriptors are timed this many times for each run of the slow peers
TARGET_BANDS, LEAST_SPEED_UP, LEAST_SCALING = 200, 150, 1.8
TUNED_SHAPE, TUNED_SCENES, MOST_TUNING_S = (512, 614, 188), 3, 30


def mixed_scene(lines: int, samples: int, bands: int, seed: int = 0) -> Array:
    """Return a cube of uint16 counts: smooth mixtures of six smooth spectra, with noise."""
    rng = np.random.default_rng(seed)
    spectra = 2000 + 3000 * gaussian_filter(rng.uniform(-1, 1, (6, bands)), (0, 5)).clip(-0.5)
    shares = np.exp(8 * gaussian_filter(rng.normal(size=(lines, samples, 6)), (3, 3, 0)))
    cube = (shares / shares.sum(-1, keepdims=True)).astype("f4") @ spectra.astype("f4")
    return np.asarray(cube + 15 * rng.standard_normal(cube.shape, np.float32), np.uint16)


def stim_speed(band_counts: Sequence[int], runs: int, progress: Progress) -> list[Table]:
    from threadpoolctl import threadpool_limits

    descriptors, tiles = [], []
    with threadpool_limits(1):
        for k, bands in enumerate(band_counts):
            cube = mixed_scene(SIDE, SIDE, bands)
            descriptors.append(_descriptors(cube, runs))
            tiles.append(_default_fusion(cube, runs))
            progress(k + 1, len(band_counts))
    return [
        Table(
            f"Descriptors at radius {RADIUS}, in us per pixel, on one core unless said", descriptors
        ),
        Table("The default fusion on one core", tiles),
    ]


def _descriptors(cube: Array, runs: int) -> dict[str, object]:
    import spectral

    spectral.settings.show_progress = False
    bands, small_tile = cube.shape[2], cube[:LOOP_SIDE, :LOOP_SIDE]
    # Windowed RX refuses a ring with fewer pixels than bands.
    outer = int(np.sqrt(bands + (2 * RADIUS + 1) ** 2)) + 2 | 1
    ringed = cube[:outer, :outer].astype(float)
    calls = {
        "loop": partial(descriptors_by_loop, small_tile, RADIUS),
        "rx": partial(spectral.rx, ringed, window=(2 * RADIUS + 1, outer)),
    }
    ours = {"one": partial(stim_descriptors, cube, threads=1)}
    if available_cores() > 1:
        ours["two"] = partial(stim_descriptors, cube, threads=2)
    pixels = {"one": SIDE**2, "two": SIDE**2, "loop": LOOP_SIDE**2, "rx": outer**2}
    timings = time_in_turns(calls, runs) | time_in_turns(ours, OUR_RUNS * runs, turn=1)
    us = {name: 1e6 * timing.median_s / pixels[name] for name, timing in timings.items()}
    exact = descriptors_by_loop(small_tile, RADIUS)
    error = np.abs(stim_descriptors(small_tile).reshape(-1, 3) - exact) / np.ptp(exact, axis=0)
    row: dict[str, object] = {"bands": bands, "Hyperswath": us["one"], "loop": us["loop"]}
    row |= {"windowed RX": us["rx"], "error / range": float(error.max())}
    row["loop / ours"] = us["loop"] / us["one"]
    if bands == TARGET_BANDS:
        row[f">= {LEAST_SPEED_UP}x"] = us["loop"] / us["one"] >= LEAST_SPEED_UP
    if "two" in us:
        row |= {"two cores": us["two"], "one / two": us["one"] / us["two"]}
        if bands == TARGET_BANDS:
            row[f">= {LEAST_SCALING}x"] = us["one"] / us["two"] >= LEAST_SCALING
    return row


def _default_fusion(cube: Array, runs: int) -> dict[str, object]:
    stim, tile = Stim(threads=1), cube[:TILE_SIDE, :TILE_SIDE]
    baseline, _ = stim.survey(cube)
    calls = {
        "scene": partial(stim.score, cube),
        "own": partial(stim.score, tile),
        "given": partial(stim.score, tile, baseline),
    }
    seconds = {name: timing.median_s for name, timing in time_in_turns(calls, runs).items()}
    return {
        "bands": cube.shape[2],
        "scene, us per pixel": 1e6 * seconds["scene"] / SIDE**2,
        f"{TILE_SIDE} x {TILE_SIDE} tile, ms": 1e3 * seconds["own"],
        "tile with a baseline given, ms": 1e3 * seconds["given"],
    }


def tuning_speed() -> list[Table]:
    """Time all of `hyperswath tune`, plot included, with the kernels already compiled."""
    Stim(every_descriptor=True).score(mixed_scene(8, 8, 4))
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{k}.npy") for k in range(TUNED_SCENES)]
        for seed, path in enumerate(paths):
            np.save(path, mixed_scene(*TUNED_SHAPE, seed))
        command = [sys.executable, "-m", "hyperswath", "tune", *map(str, paths)]
        start = time.perf_counter()
        subprocess.run([*command, "-o", f"{folder}/w.json"], check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
    scenes = "{} of {} x {} x {}".format(TUNED_SCENES, *TUNED_SHAPE)
    row = {"scenes": scenes, "seconds": seconds, f"< {MOST_TUNING_S}": seconds < MOST_TUNING_S}
    return [Table("hyperswath tune", [row])]
