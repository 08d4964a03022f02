"""The demo's steps, which run the commands that a user would type on simulated flights."""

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
TARGETS_FILE = "demo-targets.csv"  # this file also marks a folder as the demo's own
REFERENCES = ("--dark", "dark.hdr", "--white", "white.hdr")


@contextmanager
def running_command(folder: Path, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a `hyperswath` command during the `with` block, and stop it when the block ends."""
    print(f"\n$ {shlex.join(['hyperswath', *arguments])}", flush=True)
    with subprocess.Popen([sys.executable, "-m", "hyperswath", *arguments], cwd=folder) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for_success(process: "subprocess.Popen[bytes]") -> None:
    if process.wait():
        raise HyperswathError("The demo stopped because that command failed.")


def run_command(folder: Path, *arguments: str) -> None:
    with running_command(folder, *arguments) as process:
        wait_for_success(process)


def prepare(folder: Path, seed: int) -> None:
    """Simulate two flights in the folder. Train and export a model on one, for use on the other."""
    marker = folder / TARGETS_FILE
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
    run_command(folder, "train", "survey.hdr", *training, *REFERENCES)
    run_command(folder, "export", "model.hsw", "--onnx", "student.onnx")


def fly(folder: Path) -> None:
    """Stream the flight from `replay` to `run`, subscribe to the results, and print a report."""
    found, delays_ms = [], []
    with TemporaryDirectory() as sockets:
        lines, results = (f"ipc://{sockets}/{name}" for name in ("lines", "results"))
        listen = ("--input", lines, "--output", results, "--once")
        with (
            running_command(folder, "run", "model.hsw", *listen, *REFERENCES) as runtime,
            Subscriber(results, ["scores", "detections", "status"]) as subscriber,
        ):
            # The first message shows that the subscription is active.
            while not subscriber.receive(0.2):
                if runtime.poll() is not None:
                    wait_for_success(runtime)
            with running_command(
                folder, "replay", "flight.hdr", "--to", lines, "--rate", str(LINES_PER_S)
            ) as camera:
                while (message := subscriber.receive(0.2)) or runtime.poll() is None:
                    if message and message.topic == "scores":
                        delays_ms += [1000 * (time.time() - t) for t in message.header["time"]]
                    elif message and message.topic == "detections" and not message.header["open"]:
                        found += message.header["detections"]
                    if camera.poll():
                        break
                wait_for_success(camera)
            wait_for_success(runtime)
    run_command(folder, "detect", "model.hsw", "flight.hdr", "-o", "results", *REFERENCES)
    _report(folder, found, delays_ms)


def _report(folder: Path, found: list[dict[str, Any]], delays_ms: list[float]) -> None:
    targets = np.loadtxt(folder / TARGETS_FILE, int, delimiter=",", skiprows=1)
    seen = np.array([(d["line"], d["sample"], CLASSES.index(d["class"])) for d in found], int)
    apart = np.abs(seen.reshape(-1, 1, 3) - targets)
    hits = (apart[..., :2].max(-1) <= 1) & (apart[..., 2] == 0)
    median, p99 = np.percentile(delays_ms, (50, 99))
    pixels, false_alarms = FLIGHT_LINES * SAMPLES, (~hits.any(1)).sum()
    allowed_alarms = pixels * len(CLASSES) * DEFAULT_FALSE_ALARM_RATE
    print(
        f"\nTargets found: {hits.any(0).sum()} of {len(targets)}"
        f"\nFalse alarms:  {false_alarms} in {pixels:,} pixels; "
        f"the default rate allows {allowed_alarms:.0f}"
        f"\nLatency:       {median:.1f} ms median, {p99:.1f} ms p99, from sending to score"
        "\n               (the first lines are held until there are enough to adapt to)"
        f"\nPicture:       {folder / 'results' / 'quicklook.png'}"
    )
