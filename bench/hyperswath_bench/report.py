"""Measured figures, and the machine that gave them."""

import platform
import re
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

LIBRARIES = {"numba", "numpy", "onnxruntime", "openvino", "torch"}


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, object]]  # column name, with its unit, to a number, text or a verdict


def hardware() -> dict[str, str]:
    from hyperswath_runtime.cores import available_cores
    from hyperswath_runtime.simd.machine import INSTRUCTIONS

    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", facts.read_text()) if facts.exists() else None
    processor = named[1] if named else platform.processor() or platform.machine()
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in LIBRARIES})
    return {
        "processor": f"{processor}, {available_cores()} cores, {INSTRUCTIONS}",
        "software": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
