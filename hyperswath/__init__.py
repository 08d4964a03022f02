"""Onboard target detection for line-scan hyperspectral cameras."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hyperswath_core.errors import HyperswathError
    from hyperswath_runtime.detector import Detector

__all__ = ["Detector", "HyperswathError"]

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "Detector": "hyperswath_runtime.detector",
    "HyperswathError": "hyperswath_core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hyperswath' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
