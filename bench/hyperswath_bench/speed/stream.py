"""Measures `hyperswath run`: its start-up, its top speed, a steady flight, and overload."""

import time
from contextlib import AbstractContextManager

import numpy as np

from hyperswath_bench.speed.live_runtime import FlightRecord, RunningRuntime, fly, start_runtime
from hyperswath_bench.speed.workloads import random_model, raw_lines
from hyperswath_core.progress import Progress
from hyperswath_core.table import Table

ROUNDS, ROUND_S = 5, 1.0
STEADY = 1024, 224, 500  # samples, bands, lines a second
OVERLOAD, OVERLOAD_S = 3, 5.0  # send this many times the top speed, for this many seconds
STARTS, START_S = 5, 2.0  # the number of launches to time, and the goal in seconds
ONE_THREAD = ("--threads", "1")


def stream_speed(seconds: float, progress: Progress) -> list[Table]:
    progress(0, 4)
    rows: list[dict[str, object]] = []
    for bands in (64, 224):
        with _serve(1000, bands, "--lossless", *ONE_THREAD) as ours, _serve(1000, bands) as plain:
            rounds = [(_lines_per_s(ours), _lines_per_s(plain)) for _ in range(ROUNDS)]
        our_speed, plain_speed = (np.median(rounds, 0) * 1000 / 1e6).tolist()
        rows.append(
            {"bands": bands, "ours, Mpixel/s": our_speed, "plain loop, Mpixel/s": plain_speed}
            | {
                "ratio": our_speed / plain_speed,
                "target": 1.7,
                "met": our_speed / plain_speed >= 1.7,
            }
        )
        progress(len(rows), 4)

    samples, bands, rate = STEADY
    starts = []
    for _ in range(STARTS):  # the runs above have filled the kernel cache
        with _serve(samples, bands, "--backend", "numba") as server:
            starts.append(server.start_s)
    start = {"median s": float(np.median(starts)), "longest s": max(starts), "target s": START_S}

    with _serve(samples, bands, "--backend", "numba") as server:
        steady = fly(server, rate, seconds, 1)
    row = _describe(steady)
    on_time = np.percentile(steady.delays_ms, 99) < 20
    row["met"] = bool(steady.scored == steady.sent and on_time and max(steady.memory_mb) < 500)
    progress(3, 4)

    # Overload uses the slower back end, because two cores cannot send lines at three times the rate
    # that the Numba kernel scores them.
    slow_setup = ("--backend", "onnx", *ONE_THREAD)
    with _serve(1000, 64, "--lossless", *slow_setup) as server:
        offered = OVERLOAD * _lines_per_s(server)
    with _serve(1000, 64, *slow_setup) as server:
        flood = fly(server, offered, OVERLOAD_S, len(server.lines))
    progress(4, 4)
    return [
        Table(
            f"From a warm launch to the first line's score, {samples:,} samples x {bands} bands",
            [start | {"met": max(starts) <= START_S}],
        ),
        Table("Sustained speed, uint16 BIL, one scoring thread each", rows),
        Table(
            f"{samples:,} samples x {bands} bands at {rate} lines a second, for {seconds:g} s",
            [row],
        ),
        Table(
            f"Offered {offered:,.0f} lines a second, {OVERLOAD} times what it can take",
            [_describe(flood) | {"met": flood.scored + flood.dropped == flood.sent}],
        ),
    ]


def _serve(samples: int, bands: int, *options: str) -> AbstractContextManager[RunningRuntime]:
    lines, calibration = raw_lines(10_000 // samples, samples, bands)
    return start_runtime(random_model(bands), lines, calibration, *options)


def _lines_per_s(server: RunningRuntime) -> float:
    """Return the top speed, by sending lines for ROUND_S seconds as fast as they are accepted."""
    with server.sender(wait=True) as sender:
        began = time.monotonic()
        while time.monotonic() - began < ROUND_S:
            sender.send(server.lines, copy=False)
        sender.close()
        return sender.line / (time.monotonic() - began)


def _describe(flight: FlightRecord) -> dict[str, object]:
    median, p99, worst = np.percentile(flight.delays_ms, (50, 99, 100)).tolist()
    half = (len(flight.memory_mb) + 1) // 2
    early, late = (float(np.median(x)) for x in (flight.memory_mb[:half], flight.memory_mb[-half:]))
    return {
        **{"sent": flight.sent, "scored": flight.scored, "dropped": flight.dropped},
        **{"median ms": median, "p99 ms": p99, "max ms": worst},
        **{"first half MB": early, "second half MB": late, "peak MB": max(flight.memory_mb)},
    }
