"""Writes long flight lines to disk, and measures the time and memory of a whole command."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from hyperswath_core.errors import HyperswathError
from hyperswath_core.scenes.envi import INTERLEAVE_AXES
from hyperswath_core.scenes.simulator import SimulatedFlight

COMMAND = (sys.executable, "-m", "hyperswath")


@dataclass(frozen=True)
class CommandCost:
    seconds: float
    private_gb: float


def lengthen(header: Path, flight: SimulatedFlight, gigabytes: float) -> float:
    """Append copies of the flight to its file until it reaches `gigabytes`; return its size in GB.

    The targets are removed from the copies, so only the original lines hold any.
    """
    plain, (line, sample, _) = flight.counts.copy(), flight.targets.T
    plain[line, sample] = plain[line + 1, sample]
    stretch = np.ascontiguousarray(plain.transpose(INTERLEAVE_AXES["bil"]))
    with header.with_suffix(".img").open("ab") as file:
        while file.tell() < gigabytes * 1e9:
            file.write(stretch.data)
        size = file.tell()
        file.flush()
        os.fsync(file.fileno())  # or the timed commands would wait behind this writing
    lines = f"lines = {size // stretch[0].nbytes}"
    header.write_text(re.sub(r"lines = \d+", lines, header.read_text()))
    return size / 1e9


def with_references(header: Path) -> tuple[object, ...]:
    """Return the arguments that name a scene that `SimulatedFlight.write` wrote."""
    return header, "--dark", header.with_name("dark.hdr"), "--white", header.with_name("white.hdr")


def cost_of(*arguments: object) -> CommandCost:
    """Run a command, and return its wall time and peak private memory.

    Private memory is RssAnon. It leaves out the mapped pages of files, which the operating system
    can drop at any time.
    """
    if not Path("/proc/self/status").exists():
        raise HyperswathError("Private memory is read from /proc, so this needs Linux.")
    start, peak = time.perf_counter(), 0
    with TemporaryFile() as output:
        command = list(map(str, arguments))
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
                time.sleep(0.01)
        if process.returncode:
            output.seek(0)
            raise HyperswathError(f"{' '.join(command)} failed: {output.read().decode()}")
    return CommandCost(time.perf_counter() - start, peak * 1024 / 1e9)
