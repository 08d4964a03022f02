"""Onboard target detection for line-scan hyperspectral cameras."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hyperswath_core.errors import HyperswathError
    from hyperswath_runtime.adaptation.flight import Flight
    from hyperswath_runtime.detector import Detector
    from hyperswath_runtime.stim.descriptors import stim_descriptors
    from hyperswath_runtime.stream.client.sender import Sender
    from hyperswath_runtime.stream.client.subscriber import Subscriber

__all__ = ["Detector", "Flight", "HyperswathError", "Sender", "Subscriber", "stim_descriptors"]

# Each public name is imported from its module on first use, so the command line starts quickly.
_MODULE_OF = {
    "Detector": "hyperswath_runtime.detector",
    "Flight": "hyperswath_runtime.adaptation.flight",
    "HyperswathError": "hyperswath_core.errors",
    "Sender": "hyperswath_runtime.stream.client.sender",
    "Subscriber": "hyperswath_runtime.stream.client.subscriber",
    "stim_descriptors": "hyperswath_runtime.stim.descriptors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'hyperswath' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)
