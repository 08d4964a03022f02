"""`hyperswath run` in its own process, with this one as camera and subscriber."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hyperswath_bench.report import Table
from hyperswath_bench.workloads import random_model, raw_lines
from hyperswath_core.arrays import Array
from hyperswath_core.envi_writer import envi_writer
from hyperswath_core.model_file import save_model
from hyperswath_core.tiling import Progress
from hyperswath_runtime.stream.sender import Sender
from hyperswath_runtime.stream.subscriber import Subscriber

ROUNDS, ROUND_S = 5, 1.0
STEADY = 1024, 224, 500  # samples, bands, lines a second
OVERLOAD, OVERLOAD_S = 3, 5.0
ONE_THREAD = ("--threads", "1")


@dataclass
class Server:
    folder: Path
    pid: int
    lines: Array  # about a batch of them, to send again and again

    def sender(self, wait: bool) -> Sender:
        sender = Sender(f"ipc://{self.folder}/in", *self.lines.shape[1:], wait=wait, timeout_s=120)
        sender.wait_until_ready()
        return sender

    def memory_mb(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024


@dataclass
class Flight:
    sent: int = 0
    scored: int = 0  # as the subscriber counts them
    dropped: int = 0
    delays_ms: list[float] = field(default_factory=list)
    memory_mb: list[float] = field(default_factory=list)


def stream_speed(seconds: float, progress: Progress) -> list[Table]:
    progress(0, 4)
    rows: list[dict[str, object]] = []
    for bands in (64, 224):
        with _serve(1000, bands, "--lossless", *ONE_THREAD) as ours, _serve(1000, bands) as plain:
            rounds = [(_lines_per_s(ours), _lines_per_s(plain)) for _ in range(ROUNDS)]
        fast, slow = (np.median(rounds, 0) * 1000 / 1e6).tolist()
        rows.append(
            {"bands": bands, "ours, Mpixel/s": fast, "plain loop, Mpixel/s": slow}
            | {"ratio": fast / slow, "target": 1.7, "met": fast / slow >= 1.7}
        )
        progress(len(rows), 4)

    samples, bands, rate = STEADY
    with _serve(samples, bands, "--backend", "numba") as server:
        steady = _fly(server, rate, seconds, 1)
    row = _describe(steady)
    on_time = np.percentile(steady.delays_ms, 99) < 20
    row["met"] = bool(steady.scored == steady.sent and on_time and max(steady.memory_mb) < 500)
    progress(3, 4)

    # The slower back end, since two cores cannot send three times what the kernel takes.
    slow_setup = ("--backend", "onnx", *ONE_THREAD)
    with _serve(1000, 64, "--lossless", *slow_setup) as server:
        offered = OVERLOAD * _lines_per_s(server)
    with _serve(1000, 64, *slow_setup) as server:
        flood = _fly(server, offered, OVERLOAD_S, len(server.lines))
    progress(4, 4)
    return [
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


@contextmanager
def _serve(samples: int, bands: int, *options: str) -> Iterator[Server]:
    """Our runtime with these options, or with none the plain loop."""
    lines, calibration = raw_lines(10_000 // samples, samples, bands)
    with TemporaryDirectory() as name:
        folder = Path(name)
        save_model(random_model(bands), folder / "model.hsw")
        for which in ("dark", "white"):
            with envi_writer(folder / f"{which}.hdr", "bil", {}) as append:
                append(getattr(calibration, which)[None])
        words = ["hyperswath_bench.plain_loop", name]
        if options:
            words = ["hyperswath", "run", f"{name}/model.hsw", *options]
            words += ["--input", f"ipc://{name}/in", "--output", f"ipc://{name}/out"]
            words += ["--dark", f"{name}/dark.hdr", "--white", f"{name}/white.hdr"]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            [sys.executable, "-m", *words], stdout=quiet, stderr=quiet
        ) as process:
            try:
                server = Server(folder, process.pid, lines)
                server.sender(True).close()
                yield server
            finally:
                process.terminate()


def _lines_per_s(server: Server) -> float:
    with server.sender(wait=True) as sender:
        began = time.monotonic()
        while time.monotonic() - began < ROUND_S:
            sender.send(server.lines, copy=False)
        sender.close()
        return sender.line / (time.monotonic() - began)


def _fly(server: Server, lines_per_s: float, seconds: float, per_message: int) -> Flight:
    flight = Flight()

    def listen() -> None:
        while (message := subscriber.receive(30)) and message.header["type"] != "end":
            header, now = message.header, time.time()
            if header["type"] == "scores":
                flight.scored += len(header["time"])
                flight.delays_ms += [1000 * (now - sent) for sent in header["time"]]
            elif header["type"] == "gap":
                flight.dropped += header["lines"]
            elif header["type"] == "status" and flight.scored:
                flight.memory_mb.append(server.memory_mb())
        flight.memory_mb.append(server.memory_mb())

    with Subscriber(f"ipc://{server.folder}/out", ["scores", "events", "status"]) as subscriber:
        subscriber.receive(30)
        (listener := threading.Thread(target=listen, daemon=True)).start()
        with server.sender(wait=False) as sender:
            began = time.monotonic()
            while sender.line < lines_per_s * seconds:
                time.sleep(max(0.0, began + sender.line / lines_per_s - time.monotonic()))
                first = sender.line % len(server.lines)
                sender.send(server.lines[first : first + per_message])
        flight.sent = sender.line
        listener.join()
    return flight


def _describe(flight: Flight) -> dict[str, object]:
    median, p99, worst = np.percentile(flight.delays_ms, (50, 99, 100)).tolist()
    half = (len(flight.memory_mb) + 1) // 2
    early, late = (float(np.median(x)) for x in (flight.memory_mb[:half], flight.memory_mb[-half:]))
    return {
        **{"sent": flight.sent, "scored": flight.scored, "dropped": flight.dropped},
        **{"median ms": median, "p99 ms": p99, "max ms": worst},
        **{"first half MB": early, "second half MB": late, "peak MB": max(flight.memory_mb)},
    }
