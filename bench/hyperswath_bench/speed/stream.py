"""Measures `hyperswath run`: its start-up, its top speed, steady flights, and overload.

It runs as users run it: with a default model that adapts, and with navigation.
"""

from contextlib import AbstractContextManager

import numpy as np

from hyperswath_bench.speed.live_runtime import FlightRecord, RunningRuntime, fly, start_runtime
from hyperswath_bench.speed.surveys import default_model, next_flight
from hyperswath_core.progress import Progress
from hyperswath_core.table import Table

BAND_COUNTS, SAMPLES, LINES = (64, 224, 360), 1024, 216
ROUNDS, ROUND_S = 3, 4.0
LEAST_SPEED_UP, MOST_ADDED = 3.0, 0.25
STEADY_BANDS, MOST_P99_MS, MOST_MB = 224, 20, 500
STEADY = {1000: (), 300: ("--record", "recording")}  # lines a second, and the options of each
OVERLOAD, OVERLOAD_S = 3, 5.0  # send this many times the top speed, for this many seconds
STARTS, START_S = 5, 2.0  # the number of launches to time, and the goal in seconds
ONE_THREAD, NUMBA = ("--threads", "1"), ("--backend", "numba")


def stream_speed(seconds: float, progress: Progress) -> list[Table]:
    speeds, steps = list[dict[str, object]](), len(BAND_COUNTS) + 2
    for bands in BAND_COUNTS:
        progress(len(speeds), steps)
        speeds.append(_top_speeds(bands))

    starts = []
    for _ in range(STARTS):  # the runs above have filled the kernel cache
        with _serve(STEADY_BANDS, *NUMBA) as server:
            starts.append(server.start_s)
    start = {"median s": float(np.median(starts)), "longest s": max(starts), "target s": START_S}
    progress(steps - 2, steps)
    steady = [_steady(rate, options, seconds) for rate, options in STEADY.items()]
    progress(steps - 1, steps)

    # Overload uses the slower back end, because two cores cannot send lines at three times the rate
    # that the Numba kernel scores them.
    slow_setup = ("--backend", "onnx", *ONE_THREAD)
    with _serve(BAND_COUNTS[0], "--lossless", *slow_setup) as server:
        offered = OVERLOAD * server.top_speed(ROUND_S)
    with _serve(BAND_COUNTS[0], *slow_setup) as server:
        flood = fly(server, offered, OVERLOAD_S, 9)
    progress(steps, steps)
    shape = f"{SAMPLES:,} samples x {STEADY_BANDS} bands"
    return [
        Table(
            f"From a warm launch to the first line's score, {shape}",
            [start | {"met": max(starts) <= START_S}],
        ),
        Table("Top speed in million pixels a second, uint16 BIL, one scoring thread each", speeds),
        Table(f"{shape}, line by line, for {seconds:g} s", steady),
        Table(
            f"Offered {offered:,.0f} lines a second, {OVERLOAD} times what it can take",
            [_describe(flood) | {"met": flood.scored + flood.dropped == flood.sent}],
        ),
    ]


def _serve(bands: int, *options: str) -> AbstractContextManager[RunningRuntime]:
    return start_runtime(default_model(bands), *next_flight(LINES, SAMPLES, bands), *options)


def _top_speeds(bands: int) -> dict[str, object]:
    ours = "--lossless", *NUMBA, *ONE_THREAD
    with (
        _serve(bands, *ours) as adapting,
        _serve(bands, *ours, "--frozen") as frozen,
        _serve(bands) as peer,
    ):
        rounds = [[x.top_speed(ROUND_S) for x in (adapting, frozen, peer)] for _ in range(ROUNDS)]
    speeds = (np.median(rounds, 0) * SAMPLES / 1e6).tolist()
    speed_up, added = speeds[0] / speeds[2], speeds[1] / speeds[0] - 1
    return {
        "bands": bands,
        **dict(zip(("ours", "ours, frozen", "tuned loop"), speeds, strict=True)),
        f"over the loop (at least {LEAST_SPEED_UP:g})": speed_up,
        "frozen over the loop": speeds[1] / speeds[2],
        f"time that adaptation adds (at most {MOST_ADDED})": added,
        "met": speed_up >= LEAST_SPEED_UP and added <= MOST_ADDED,
    }


def _steady(rate: int, options: tuple[str, ...], seconds: float) -> dict[str, object]:
    with _serve(STEADY_BANDS, *NUMBA, *options) as server:
        flight = fly(server, rate, seconds, 1)
    met = (
        flight.scored == flight.sent
        and flight.recording == bool(options)
        and np.percentile(flight.delays_ms, 99) < MOST_P99_MS
        and max(flight.memory_mb) < MOST_MB
    )
    return {
        "lines/s": rate,
        "recorded": str(flight.recording).lower(),
        **_describe(flight),
        "met": bool(met),
    }


def _describe(flight: FlightRecord) -> dict[str, object]:
    median, p99, worst = np.percentile(flight.delays_ms, (50, 99, 100)).tolist()
    half = (len(flight.memory_mb) + 1) // 2
    early, late = (float(np.median(x)) for x in (flight.memory_mb[:half], flight.memory_mb[-half:]))
    return {
        **{"sent": flight.sent, "scored": flight.scored, "dropped": flight.dropped},
        **{"median ms": median, "p99 ms": p99, "max ms": worst},
        **{"first half MB": early, "second half MB": late, "peak MB": max(flight.memory_mb)},
    }
