"""Describes the machine and the libraries that a timing was taken on."""

import platform
import re
from importlib.metadata import distributions
from pathlib import Path

from hyperswath_runtime.simd.machine import INSTRUCTIONS
from hyperswath_runtime.threads import available_cores

LIBRARIES = {"numba", "numpy", "onnxruntime", "openvino", "torch"}


def hardware() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = match[1] if match else platform.processor() or platform.machine()
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in LIBRARIES})
    return {
        "processor": f"{processor}, {available_cores()} cores, {INSTRUCTIONS}",
        "software": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
