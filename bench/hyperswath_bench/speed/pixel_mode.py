"""Times Pixel Mode on the CPU, against other runtimes and detectors, and the core's limits."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

import numpy as np
from threadpoolctl import threadpool_limits

from hyperswath_bench.peers.spectral_python import ACE, MATCHED_FILTER, classical_detectors
from hyperswath_bench.peers.stock_runtimes import (
    Scorer,
    onnx_runtime,
    stock_runtimes,
    tuned,
)
from hyperswath_bench.speed.core_limits import multiply_add, read_through
from hyperswath_bench.speed.workloads import multiply_adds, random_model, raw_lines
from hyperswath_bench.timing import Timing, time_in_turns
from hyperswath_core.errors import BackendError
from hyperswath_core.model.model import Model
from hyperswath_core.model.parity import LEAST_TOLERANCE, log_odds_error
from hyperswath_core.progress import Progress
from hyperswath_core.table import Table
from hyperswath_runtime.backends.student_graph import student_graph
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.threads import available_cores
from hyperswath_train.recipes import PAPER

LINES, SAMPLES = 10, 1000
PIXELS = LINES * SAMPLES
BIL, BIP, TWO_CORES = "ours, BIL", "ours, BIP", "ours, BIL, two cores"
UNCACHED, TABLE_2 = "ours, BIL from main memory", "Table 2's student on our kernel"
PEAK, READ = "multiply-adds alone", "reading main memory alone"
UNCACHED_BYTES = 512 << 20  # far more than a processor's cache holds
# Calls per timed run, since one call takes little longer than reading the clock.
SPECTRUM_CALLS = 20
ACE_BANDS, WIDE_BANDS = 224, 120  # the band counts that some targets are set for


def pixel_speed(band_counts: Sequence[int], runs: int, progress: Progress) -> list[Table]:
    """Time a batch and a single spectrum at each band count, and check the speed goals."""
    batches, spectra, verdicts = (list[dict[str, object]]() for _ in range(3))
    for done, bands in enumerate(band_counts):
        progress(done, len(band_counts))
        model = random_model(bands)
        with threadpool_limits(1):
            batch, single = _time_batch(model, runs), _time_spectrum(model, runs)
        batches += _rows(bands, batch, "ns/pixel", 1e9 / PIXELS)
        spectra += _rows(bands, single, "us", 1e6 / SPECTRUM_CALLS)
        verdicts += [
            {"bands": bands, "measure": name, "ratio": ratio, "target": least}
            | {"met": None if least is None else ratio >= least}
            for name, ratio, least in _ratios(bands, batch, single)
        ]
    progress(len(band_counts), len(band_counts))
    return [
        Table(f"{PIXELS:,} raw uint16 pixels to frozen scores, {runs} runs", batches),
        Table("One spectrum through Detector.score", spectra),
        Table("Targets", verdicts),
    ]


def _ratios(
    bands: int, batch: dict[str, Timing], single: dict[str, Timing]
) -> list[tuple[str, float, float | None]]:
    """Return each ratio's name, its value, and the least value that meets its target."""
    seconds = {name: timing.median_s for name, timing in batch.items()}
    stock = min(value for name, value in seconds.items() if name.startswith("student, NumPy"))
    filter_s, ace_s = (seconds[f"NumPy + Spectral Python's {x}"] for x in (MATCHED_FILTER, ACE))
    ours, one = seconds[BIL], single["ONNX Runtime"].median_s / single["ours"].median_s
    ratios = [
        ("speed over Table 2's student", seconds[TABLE_2] / ours, 3.5),
        ("the same, against its goal", seconds[TABLE_2] / ours, 5.0),
        ("speed over the best stock runtime", stock / ours, 3.0),
        ("speed over the matched filter", filter_s / ours, 2.0 if bands >= WIDE_BANDS else 1.0),
        ("speed over ACE", ace_s / ours, 20.0 if bands == ACE_BANDS else None),
        ("share of the peak multiply-add rate", seconds[PEAK] / ours, None),
        ("share of main memory's speed", seconds[READ] / seconds[UNCACHED], None),
        ("BIP speed over BIL", ours / seconds[BIP], 1 / 1.15),
        ("one spectrum, over ONNX Runtime", one, 3.0),
    ]
    if TWO_CORES in seconds:
        ratios.append(("two cores over one", ours / seconds[TWO_CORES], 1.8))
    return ratios


def _time_batch(model: Model, runs: int) -> dict[str, Timing]:
    bands = model.student.bands
    bil, calibration = raw_lines(LINES, SAMPLES, bands)
    ours = Detector(model, calibration, "numba", 1)
    paper = Detector(random_model(bands, units=PAPER.student_units), calibration, "numba", 1)
    uncached = cycle([bil.copy("K") for _ in range(UNCACHED_BYTES // bil.nbytes + 1)])
    contenders: dict[str, Callable[[], object]] = {
        BIL: partial(ours.score, bil),
        BIP: partial(ours.score, np.ascontiguousarray(bil)),
        UNCACHED: lambda: ours.score(next(uncached)),
        TABLE_2: partial(paper.score, bil),
        PEAK: partial(multiply_add, PIXELS * multiply_adds(model.student)),
        READ: lambda: read_through(next(uncached)),
    }
    if available_cores() > 1:
        contenders[TWO_CORES] = partial(Detector(model, calibration, "numba", 2).score, bil)
    for name, runtime in stock_runtimes(model.student).items():
        peer, _ = tuned(runtime, calibration, bil)
        if (error := log_odds_error(peer(bil), ours.score(bil))) > LEAST_TOLERANCE:
            raise BackendError(f"{name} and the kernel differ by {error:.2g} in log-odds.")
        contenders[f"student, NumPy + {name}"] = partial(peer, bil)
    background = calibration.apply(bil, np.arange(bands)).reshape(-1, bands)
    for name, detector in classical_detectors(background).items():
        contenders[f"NumPy + Spectral Python's {name}"] = partial(
            tuned(detector, calibration, bil)[0], bil
        )
    return time_in_turns(contenders, runs)


def _time_spectrum(model: Model, runs: int) -> dict[str, Timing]:
    def repeat(scorer: Scorer, argument: object) -> None:
        for _ in range(SPECTRUM_CALLS):
            scorer(argument)  # type: ignore[arg-type]

    spectrum = model.vectors["pixel"].inputs[0]
    contenders = {
        "ours": partial(repeat, Detector(model, None, "numba", 1).score, spectrum),
        "ONNX Runtime": partial(
            repeat, onnx_runtime(student_graph(model.student).SerializeToString()), spectrum[None]
        ),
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
