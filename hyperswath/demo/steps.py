"""The whole product on simulated flights, through the commands that a user would type."""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hyperswath.options.common_options import DEFAULT_FALSE_ALARM_RATE
from hyperswath_core.errors import HyperswathError
from hyperswath_core.scenes.simulator import CLASSES, simulate_flight
from hyperswath_runtime.stream.client.subscriber import Subscriber

SURVEY_LINES, FLIGHT_LINES, SAMPLES = 120, 600, 320
LINES_PER_S = 200
TARGETS = "demo-targets.csv"  # which also marks a folder as the demo's
REFERENCES = ("--dark", "dark.hdr", "--white", "white.hdr")


@contextmanager
def started(folder: Path, *words: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command beside the block. It is stopped if it outlasts the block."""
    print(f"\n$ {shlex.join(['hyperswath', *words])}", flush=True)
    with subprocess.Popen([sys.executable, "-m", "hyperswath", *words], cwd=folder) as process:
        try:
            yield process
        finally:
            process.terminate()


def finish(process: "subprocess.Popen[bytes]") -> None:
    if process.wait():
        raise HyperswathError("The demo stopped because that command failed.")


def call(folder: Path, *words: str) -> None:
    with started(folder, *words) as process:
        finish(process)


def prepare(folder: Path, seed: int) -> None:
    """Leave a model, and a flight that it has not seen, in the folder."""
    marker = folder / TARGETS
    if folder.exists() and any(folder.iterdir()) and not marker.exists():
        raise HyperswathError(f"{folder} holds other files; give the demo another with -o.")
    print(f"Simulating two flights in {folder}, with tarps that cover 15 to 60 % of a pixel.")
    folder.mkdir(parents=True, exist_ok=True)
    flight = simulate_flight(FLIGHT_LINES, SAMPLES, seed=2 * seed + 1)
    np.savetxt(marker, flight.targets, "%d", ",", header="line,sample,class", comments="")
    flight.write(folder / "flight.hdr")
    survey = simulate_flight(SURVEY_LINES, SAMPLES, seed=2 * seed)
    survey.write(folder / "survey.hdr")
    survey.write_points(folder / "points.csv", seed)
    training = ("--points", "points.csv", "-o", "model.hsw", "--seed", str(seed))
    call(folder, "train", "survey.hdr", *training, *REFERENCES)
    call(folder, "export", "model.hsw", "--onnx", "student.onnx")


def fly(folder: Path) -> None:
    """Stream the flight from one process to another, listen from this one, and report."""
    found, delays_ms = [], []
    with TemporaryDirectory() as sockets:
        lines, results = (f"ipc://{sockets}/{name}" for name in ("lines", "results"))
        listen = ("--input", lines, "--output", results, "--once")
        with (
            started(folder, "run", "model.hsw", *listen, *REFERENCES) as runtime,
            Subscriber(results, ["scores", "detections", "status"]) as subscriber,
        ):
            while not subscriber.receive(0.2):  # the first status shows that we are heard
                if runtime.poll() is not None:
                    finish(runtime)
            with started(
                folder, "replay", "flight.hdr", "--to", lines, "--rate", str(LINES_PER_S)
            ) as camera:
                while (message := subscriber.receive(0.2)) or runtime.poll() is None:
                    if message and message.topic == "scores":
                        delays_ms += [1000 * (time.time() - t) for t in message.header["time"]]
                    elif message and message.topic == "detections" and not message.header["open"]:
                        found += message.header["detections"]
                    if camera.poll():
                        break
                finish(camera)
            finish(runtime)
    call(folder, "detect", "model.hsw", "flight.hdr", "-o", "results", *REFERENCES)
    _report(folder, found, delays_ms)


def _report(folder: Path, found: list[dict[str, Any]], delays_ms: list[float]) -> None:
    targets = np.loadtxt(folder / TARGETS, int, delimiter=",", skiprows=1)
    seen = np.array([(d["line"], d["sample"], CLASSES.index(d["class"])) for d in found], int)
    apart = np.abs(seen.reshape(-1, 1, 3) - targets)
    hits = (apart[..., :2].max(-1) <= 1) & (apart[..., 2] == 0)
    median, p99 = np.percentile(delays_ms, (50, 99))
    pixels, false_alarms = FLIGHT_LINES * SAMPLES, (~hits.any(1)).sum()
    asked = pixels * len(CLASSES) * DEFAULT_FALSE_ALARM_RATE
    print(
        f"\nTargets found: {hits.any(0).sum()} of {len(targets)}"
        f"\nFalse alarms:  {false_alarms} in {pixels:,} pixels; the default rate allows {asked:.0f}"
        f"\nLatency:       {median:.1f} ms median, {p99:.1f} ms p99, from sending to score"
        f"\nPicture:       {folder / 'results' / 'quicklook.png'}"
    )
