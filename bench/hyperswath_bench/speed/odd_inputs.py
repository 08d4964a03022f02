"""Times Pixel Mode, STIM and `detect` on unusual scenes, small and large.

Pixel Mode is also compared with its time on a plain scene: uint16 BIL with 1,000 samples.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hyperswath_bench.speed.input_cases import InputCase
from hyperswath_bench.speed.workloads import random_model
from hyperswath_bench.timing import time_in_turns
from hyperswath_core.model.model_file import load_model, save_model
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.envi_writer import header_text
from hyperswath_core.scenes.opening import SceneOptions
from hyperswath_core.table import Table
from hyperswath_runtime.archive.jobs import DetectJob
from hyperswath_runtime.archive.run import Archive
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stim.scorer import Stim

SMALL, LARGE = 30_000, 300_000  # pixels
MOST_OVER_PLAIN, MOST_GROWTH = 1.5, 1.25
QUIET, DENSE = 1e-9, 0.1  # false-alarm rates that lead to almost no detections, and to very many
CASES = (
    (InputCase(31, 677, "u2", "BIL"), QUIET),
    (InputCase(31, 677, "u2", "BIL"), DENSE),
    (InputCase(31, 677, "u2", "BIL", blank=True), QUIET),
    (InputCase(31, 677, "u2", "BIL", classes=7), QUIET),
    (InputCase(31, 1093, ">u2", "BSQ"), QUIET),
    (InputCase(103, 341, "f8", "BIP"), QUIET),
    (InputCase(224, 753, ">i2", "BIP"), QUIET),
    (InputCase(425, 599, "f4", "BIL"), QUIET),
    (InputCase(425, 1013, ">u2", "BSQ"), QUIET),
)


def input_speed(runs: int, progress: Progress) -> list[Table]:
    rows = list[dict[str, object]]()
    for case, rate in CASES:
        progress(len(rows), len(CASES))
        small, large = (_time(case, rate, pixels, runs) for pixels in (SMALL, LARGE))
        row: dict[str, object] = {"bands x samples": f"{case}{', dense' * (rate == DENSE)}"}
        for name in ("score", "detect", "STIM"):
            row |= {f"{name}, small": small.get(name), f"{name}, large": large.get(name)}
        over_plain = large["score"] / large["plain"]
        growth = max(large[name] / small[name] for name in large.keys() - {"plain"})
        met = over_plain <= MOST_OVER_PLAIN and growth <= MOST_GROWTH
        rows.append(row | {"over plain": over_plain, "growth": growth, "met": met})
    progress(len(rows), len(CASES))
    title = (
        f"ns a pixel on one core, at {SMALL:,} and {LARGE:,} pixels. `detect` has no start-up. "
        f"Targets: `score` at most {MOST_OVER_PLAIN} times its time on uint16 BIL of 1,000 "
        f"samples; and the time a pixel grows by at most {MOST_GROWTH}"
    )
    return [Table(title, rows)]


def _time(case: InputCase, rate: float, pixels: int, runs: int) -> dict[str, float]:
    """Return each operation's median time in ns per pixel, on a scene of about `pixels` pixels."""
    with TemporaryDirectory() as name:
        header, scene_options = _write(case, pixels, Path(name))
        save_model(random_model(case.bands, case.classes), path := Path(name, "model.hsw"))
        scene, model = scene_options.open(header), load_model(path)
        plain = replace(case, samples=1000, dtype="u2", interleave="BIL", blank=False)
        counts, references = plain.stored(pixels // plain.samples)
        job = DetectJob(path, model.id, "pixel", rate, "numba")
        calls: dict[str, Callable[[], object]] = {
            "score": partial(Detector(model, scene.calibration, "numba", 1).score, scene.cube),
            "plain": partial(Detector(model, references, "numba", 1).score, plain.as_cube(counts)),
            "detect": lambda: list(
                Archive(job, [header], scene_options, Path(name, "out")).run(None, 1)
            ),
        }
        if rate == QUIET and case.classes == 1 and not case.blank:
            calls["STIM"] = partial(
                Stim(calibration=scene.calibration, threads=1).score, scene.cube
            )
        timings, count = time_in_turns(calls, runs, turn=1), scene.cube[..., 0].size
    return {
        key: 1e9 * t.median_s / (pixels if key == "plain" else count) for key, t in timings.items()
    }


def _write(case: InputCase, pixels: int, folder: Path) -> tuple[Path, SceneOptions]:
    stored, calibration = case.stored(pixels // case.samples)
    stored.tofile(folder / "scene.img")
    fields = {"map info": "{UTM, 1, 1, 650000, 5330000, 1, 1, 32, North, WGS-84}"}
    text = header_text(case.as_cube(stored).shape, stored.dtype, case.interleave, fields)
    (folder / "scene.hdr").write_text(text)
    np.save(dark := folder / "dark.npy", np.asarray(calibration.dark))
    np.save(white := folder / "white.npy", np.asarray(calibration.white))
    return folder / "scene.hdr", SceneOptions(dark, white)
