"""Times Pixel Mode on the CPU, against other runtimes and the core's peak multiply-add rate."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hyperswath_bench.peers.stock_runtimes import (
    Scorer,
    calibrated,
    onnx_runtime,
    plainly_calibrated,
    stock_runtimes,
)
from hyperswath_bench.speed.fma_peak import multiply_add
from hyperswath_bench.speed.timing import Timing, time_in_turns
from hyperswath_bench.speed.workloads import multiply_adds, random_model, raw_lines
from hyperswath_core.errors import BackendError
from hyperswath_core.model.model import Model
from hyperswath_core.model.parity import log_odds_error
from hyperswath_core.progress import Progress
from hyperswath_core.table import Table
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.threads import available_cores

LINES, SAMPLES = 10, 1000
PIXELS = LINES * SAMPLES
BIL, BIP, TWO_CORES, PEAK = "ours, BIL", "ours, BIP", "ours, BIL, two cores", "FMA peak"
PLAIN = "plain NumPy + ONNX Runtime"
# Calls per timed run, since one call takes little longer than reading the clock.
SPECTRUM_CALLS = 20


def pixel_speed(band_counts: Sequence[int], runs: int, progress: Progress) -> list[Table]:
    """Time a batch and a single spectrum at each band count, and check the speed goals."""
    batches, spectra, verdicts = (list[dict[str, object]]() for _ in range(3))
    for done, bands in enumerate(band_counts):
        progress(done, len(band_counts))
        model = random_model(bands)
        batch, single = _time_batch(model, runs), _time_spectrum(model, runs)
        batches += _rows(bands, batch, "ns/pixel", 1e9 / PIXELS)
        spectra += _rows(bands, single, "us", 1e6 / SPECTRUM_CALLS)
        speed = {name: 1 / timing.median_s for name, timing in batch.items()}
        best_peer = max(value for name, value in speed.items() if "NumPy" in name)
        ratios = [
            ("speed over the best stock runtime", speed[BIL] / best_peer, 2.0),
            ("share of the FMA peak", speed[BIL] / speed[PEAK], 0.7),
            ("BIP speed over BIL", speed[BIP] / speed[BIL], 1 / 1.15),
            (
                "one spectrum, over ONNX Runtime",
                single["ONNX Runtime"].median_s / single["ours"].median_s,
                3.0,
            ),
        ]
        if TWO_CORES in speed:
            ratios.append(("two cores over one", speed[TWO_CORES] / speed[BIL], 1.8))
        verdicts += [
            {
                "bands": bands,
                "measure": name,
                "ratio": ratio,
                "target": least,
                "met": ratio >= least,
            }
            for name, ratio, least in ratios
        ]
    progress(len(band_counts), len(band_counts))
    return [
        Table(f"{PIXELS:,} raw uint16 pixels to scores, {runs} runs", batches),
        Table("One spectrum through Detector.score", spectra),
        Table("Targets", verdicts),
    ]


def _time_batch(model: Model, runs: int) -> dict[str, Timing]:
    bands = model.student.bands
    bil, calibration = raw_lines(LINES, SAMPLES, bands)
    ours = Detector(model, calibration, "numba", 1)
    contenders: dict[str, Callable[[], object]] = {
        BIL: partial(ours.score, bil),
        BIP: partial(ours.score, np.ascontiguousarray(bil)),
        PEAK: partial(multiply_add, PIXELS * multiply_adds(model.student)),
    }
    if available_cores() > 1:
        contenders[TWO_CORES] = partial(Detector(model, calibration, "numba", 2).score, bil)
    for name, runtime in stock_runtimes(model.student).items():
        # Each peer runs at whichever number of lines per call suits it.
        choices: dict[str, Scorer] = {
            str(n): calibrated(runtime, calibration, bands, n) for n in (1, 2, LINES)
        }
        trial = time_in_turns(
            {n: partial(peer, bil) for n, peer in choices.items()}, max(1, runs // 50)
        )
        peer = choices[min(trial, key=lambda n: trial[n].median_s)]
        if (error := log_odds_error(peer(bil), ours.score(bil))) > 2e-4:
            raise BackendError(f"{name} and the kernel differ by {error:.2g} in log-odds.")
        contenders[f"NumPy + {name}"] = partial(peer, bil)
    contenders[PLAIN] = partial(plainly_calibrated(onnx_runtime(model.student), calibration), bil)
    return time_in_turns(contenders, runs)


def _time_spectrum(model: Model, runs: int) -> dict[str, Timing]:
    def repeat(scorer: Scorer, argument: object) -> None:
        for _ in range(SPECTRUM_CALLS):
            scorer(argument)  # type: ignore[arg-type]

    spectrum = model.vectors["pixel"].inputs[0]
    contenders = {
        "ours": partial(repeat, Detector(model, None, "numba", 1).score, spectrum),
        "ONNX Runtime": partial(repeat, onnx_runtime(model.student), spectrum[None]),
    }
    return time_in_turns(contenders, runs)


def _rows(
    bands: int, timings: dict[str, Timing], unit: str, scale: float
) -> list[dict[str, object]]:
    return [
        {
            "bands": bands,
            "path": name,
            f"median {unit}": t.median_s * scale,
            f"p99 {unit}": t.p99_s * scale,
        }
        for name, t in timings.items()
    ]
