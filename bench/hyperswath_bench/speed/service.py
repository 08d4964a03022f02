"""Measures what HTTP adds to the time to score a tile, and whether busy clients slow the stream."""

import json
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from hyperswath_bench.speed.live_runtime import RunningRuntime, fly, memory_mb, start_runtime
from hyperswath_bench.speed.surveys import default_model
from hyperswath_bench.timing import time_in_turns
from hyperswath_core.arrays import Array
from hyperswath_core.errors import HyperswathError
from hyperswath_core.model.model import Model
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_core.table import Table
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_service.http.bodies import JSON, NPY
from hyperswath_service.http.scored_tile import as_npy

SAMPLES, BANDS, LINES_PER_S, SIDE = 1024, 224, 300, 64
FACTOR, EXTRA_MS = 1.2, 2.0  # a request may take FACTOR times the direct call, plus EXTRA_MS
CLIENTS = 8
MOST_GROWTH = 1.05  # the limit on memory growth from the middle third of the run to the last


@dataclass(frozen=True)
class Service:
    port: int
    pid: int

    def connect(self) -> "closing[HTTPConnection]":
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=120))


def service_speed(seconds: float, runs: int, progress: Progress) -> list[Table]:
    progress(0, 3)
    model = default_model(BANDS)
    flight = simulate_flight(SIDE, SAMPLES, BANDS, seed=1)
    calibration = Calibration(flight.dark, flight.white)
    tile = calibration.apply(flight.counts[:, :SIDE], np.arange(BANDS), slice(SIDE))
    lines = np.ascontiguousarray(flight.counts.transpose(0, 2, 1)).transpose(0, 2, 1)
    progress(1, 3)
    with (
        start_runtime(model, lines, calibration, "--threads", "1") as runtime,
        _start_service(runtime.folder) as service,
    ):
        overhead = _overhead(service, model, tile, runs)
        progress(2, 3)
        load = _load_test(runtime, service, tile, seconds)
    progress(3, 3)
    return [
        Table(f"A {SIDE} x {SIDE} x {BANDS} float32 tile, one thread; medians", overhead),
        Table(
            f"{CLIENTS} busy clients and the sweep, beside {SAMPLES:,} x {BANDS} at {LINES_PER_S} "
            f"lines a second, for {seconds:g} s",
            [{"figure": name, "value": value} for name, value in load.items()],
        ),
    ]


@contextmanager
def _start_service(folder: Path) -> Iterator[Service]:
    words = ["serve", f"{folder}/model.hsw", "--stream", f"ipc://{folder}/out", "--port", "0"]
    with (
        (log := folder / "service.log").open("w") as file,
        subprocess.Popen([sys.executable, "-m", "hyperswath", *words], stderr=file) as process,
    ):
        try:
            while not (address := re.search(r"Serving on .*:(\d+)/", log.read_text())):
                if process.poll() is not None:
                    raise HyperswathError(f"The service did not start. {log.read_text()}")
                time.sleep(0.1)
            yield Service(int(address[1]), process.pid)
        finally:
            process.terminate()


def _request(
    connection: HTTPConnection, method: str, path: str, body: bytes | None = None, kind: str = JSON
) -> tuple[int, bytes]:
    connection.request(method, path, body, {"Content-Type": kind, "Accept": f"{kind}, */*"})
    answer = connection.getresponse()
    return answer.status, answer.read()


def _overhead(service: Service, model: Model, tile: Array, runs: int) -> list[dict[str, object]]:
    """Time the same tile through a direct call and through HTTP, for Context Mode and STIM."""
    detector, stim = Detector(model, threads=1), Stim(threads=1)
    direct: dict[str, Callable[[], Array]] = {
        "context": lambda: Flight(detector, tile).score("context")[0],
        "stim": lambda: stim.score(tile)[0],
    }
    rows: list[dict[str, object]] = []
    for name, call in direct.items():
        expected = as_npy(call().reshape(SIDE, SIDE, -1))
        with service.connect() as connection:
            post = partial(_request, connection, "POST", f"/v1/{name}", as_npy(tile), NPY)
            if post() != (200, expected):
                raise HyperswathError(f"/v1/{name} does not give the scores of the direct call.")
            times = time_in_turns({"direct": call, "http": post}, runs)
        direct_ms, http_ms = (1000 * times[way].median_s for way in ("direct", "http"))
        allowed = FACTOR * direct_ms + EXTRA_MS
        rows.append(
            {"route": f"/v1/{name}", "in process, ms": direct_ms, "over HTTP, ms": http_ms}
            | {"target, ms": allowed, "met": http_ms <= allowed}
        )
    return rows


def _load_test(
    runtime: RunningRuntime, service: Service, tile: Array, seconds: float
) -> dict[str, object]:
    """Stream lines while clients keep the service busy, and return the figures by name.

    The sweep, which runs STIM over new lines in the background, is also switched on.
    """
    done, upload = threading.Event(), as_npy(tile)

    def client(number: int) -> Counter[int]:
        """Send requests until the flight ends, and count the responses by status code.

        Half of the clients upload a tile, and half name a window of the service's buffer. Each also
        polls the buffer and the waterfall, as the live page does.
        """
        status_counts, route = Counter[int](), ("/v1/context", "/v1/stim")[number % 2]
        with service.connect() as connection:
            while not done.is_set():
                status, text = _request(connection, "GET", "/v1/buffer")
                if not (buffered := json.loads(text)).get("lines", 0) > 2 * SIDE:
                    done.wait(0.05)  # wait for the stream to begin
                    continue
                line = buffered["line"] + buffered["lines"] - 2 * SIDE
                window = {"line": line, "lines": SIDE, "sample": SIDE * number, "samples": SIDE}
                body = (
                    (upload, NPY) if number < CLIENTS / 2 else (json.dumps(window).encode(), JSON)
                )
                scored, _ = _request(connection, "POST", route, *body)
                shown, _ = _request(connection, "GET", f"/v1/waterfall?line={line + SIDE}")
                status_counts.update([status, scored, shown])
        return status_counts

    def watch() -> list[tuple[float, float]]:
        """Sample the latency of /healthz in ms, and the service's memory in MB."""
        seen = []
        with service.connect() as connection:
            while not done.wait(0.25):
                began = time.perf_counter()
                _request(connection, "GET", "/healthz")
                seen.append((1000 * (time.perf_counter() - began), memory_mb(service.pid)))
        return seen

    with service.connect() as connection:
        _request(connection, "PUT", "/v1/sweep", b'{"on": true}')
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        clients, watcher = [pool.submit(client, k) for k in range(CLIENTS)], pool.submit(watch)
        try:
            flight = fly(runtime, LINES_PER_S, seconds, 1)
        finally:
            done.set()
    status_counts = sum((future.result() for future in clients), Counter[int]())
    health_ms, memory = np.array(watcher.result()).T
    # The first third is left out, because each kind of work allocates memory when it first runs.
    _, middle, last = (float(np.median(part)) for part in np.array_split(memory, 3))
    with service.connect() as connection:
        counts = json.loads(_request(connection, "GET", "/v1/status")[1])["counts"]
    return {
        "lines sent": flight.sent,
        "lines lost by the runtime": flight.sent - flight.scored,
        "the stream's latency, p99 ms": float(np.percentile(flight.delays_ms, 99)),
        "answers": ", ".join(
            f"{count} x {status}" for status, count in sorted(status_counts.items())
        ),
        "/healthz, median ms": float(np.median(health_ms)),
        "/healthz, longest ms": float(health_ms.max()),
        "the service's memory, at the start MB": float(memory[0]),
        "the service's memory, middle third MB": middle,
        "the service's memory, last third MB": last,
        **{f"the service's {name.replace('_', ' ')}": count for name, count in counts.items()},
        "met": flight.scored == flight.sent
        and not status_counts[500]
        and last <= MOST_GROWTH * middle,
    }
