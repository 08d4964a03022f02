"""Starts `hyperswath run` in its own process, and acts as its camera and its subscriber."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model
from hyperswath_core.model.model_file import save_model
from hyperswath_core.scenes.envi_writer import envi_writer
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import BATCH_PIXELS
from hyperswath_runtime.stream.client.sender import Sender
from hyperswath_runtime.stream.client.subscriber import Subscriber

FOV_DEG = 30.0


@dataclass
class RunningRuntime:
    """A runtime process that has started. Its sockets and files are in `folder`."""

    folder: Path
    pid: int
    lines: Array  # raw lines, which are sent repeatedly
    start_s: float = 0.0  # seconds from its launch until it had scored a line

    def sender(self, wait: bool) -> Sender:
        endpoint, shape = f"ipc://{self.folder}/in", self.lines.shape[1:]
        sender = Sender(endpoint, *shape, wait=wait, timeout_s=120, fov_deg=FOV_DEG)
        sender.wait_until_ready()
        return sender

    def send_next(self, sender: Sender, count: int) -> None:
        """Send up to `count` more lines, with the fixes of an aircraft that flies north."""
        lines = self.lines[sender.line % len(self.lines) :][:count]
        fixes = [(48 + 1e-6 * (sender.line + k), 11.0, 100.0, 0.0) for k in range(len(lines))]
        sender.send(lines, nav=fixes, copy=False)

    def top_speed(self, seconds: float) -> float:
        """Return the lines a second that it takes, when whole batches come as fast as it likes."""
        with self.sender(wait=True) as sender:
            began = time.monotonic()
            while time.monotonic() - began < seconds:
                self.send_next(sender, BATCH_PIXELS // self.lines.shape[1])
            sender.close()
            return sender.line / (time.monotonic() - began)


@dataclass
class FlightRecord:
    """The line counts, latencies and memory use of one call to `fly`."""

    sent: int = 0
    scored: int = 0  # lines whose scores reached the subscriber
    dropped: int = 0
    recording: bool = False  # whether the runtime was still recording at its last status
    delays_ms: list[float] = field(default_factory=list)
    memory_mb: list[float] = field(default_factory=list)


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


@contextmanager
def start_runtime(
    model: Model, lines: Array, calibration: Calibration, *options: str
) -> Iterator[RunningRuntime]:
    """Start `hyperswath run` with these options, and stop it on exit.

    With no options, the peer in `tuned_loop.py` is started instead.
    """
    with TemporaryDirectory() as name:
        folder = Path(name)
        save_model(model, folder / "model.hsw")
        for which in ("dark", "white"):
            with envi_writer(folder / f"{which}.hdr", "bil", {}) as append:
                append(getattr(calibration, which)[None])
        arguments = ["hyperswath_bench.peers.tuned_loop", name]
        if options:
            arguments = ["hyperswath", "run", f"{name}/model.hsw", *options]
            arguments += ["--input", f"ipc://{name}/in", "--output", f"ipc://{name}/out"]
            arguments += ["--dark", f"{name}/dark.hdr", "--white", f"{name}/white.hdr"]
        quiet, began = subprocess.DEVNULL, time.monotonic()
        with subprocess.Popen(
            [sys.executable, "-m", *arguments], cwd=folder, stdout=quiet, stderr=quiet
        ) as process:
            try:
                server = RunningRuntime(folder, process.pid, lines)
                with server.sender(wait=True) as sender:
                    sender.send(lines[:1])
                server.start_s = time.monotonic() - began
                yield server
            finally:
                process.terminate()


def fly(
    server: RunningRuntime, lines_per_s: float, seconds: float, per_message: int
) -> FlightRecord:
    """Send lines at a steady rate, `per_message` at a time, and record what the runtime does."""
    flight = FlightRecord()

    def listen() -> None:
        while (message := subscriber.receive(30)) and message.header["type"] != "end":
            header, now = message.header, time.time()
            if header["type"] == "scores":
                flight.scored += len(header["time"])
                flight.delays_ms += [1000 * (now - sent) for sent in header["time"]]
            elif header["type"] == "gap":
                flight.dropped += header["lines"]
            elif header["type"] == "status" and flight.scored:
                flight.memory_mb.append(memory_mb(server.pid))
                flight.recording = header["recording"]
        flight.memory_mb.append(memory_mb(server.pid))

    with Subscriber(f"ipc://{server.folder}/out", ["scores", "events", "status"]) as subscriber:
        subscriber.receive(30)
        (listener := threading.Thread(target=listen, daemon=True)).start()
        with server.sender(wait=False) as sender:
            began = time.monotonic()
            while sender.line < lines_per_s * seconds:
                time.sleep(max(0.0, began + sender.line / lines_per_s - time.monotonic()))
                server.send_next(sender, per_message)
        flight.sent = sender.line
        listener.join()
    return flight
