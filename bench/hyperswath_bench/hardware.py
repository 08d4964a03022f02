"""The machine and the libraries that a timing was taken on."""

import platform
import re
from importlib.metadata import distributions
from pathlib import Path

from hyperswath_runtime.simd.machine import INSTRUCTIONS
from hyperswath_runtime.threads import available_cores

LIBRARIES = {"numba", "numpy", "onnxruntime", "openvino", "torch"}


def hardware() -> dict[str, str]:
    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", facts.read_text()) if facts.exists() else None
    processor = named[1] if named else platform.processor() or platform.machine()
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in LIBRARIES})
    return {
        "processor": f"{processor}, {available_cores()} cores, {INSTRUCTIONS}",
        "software": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
