"""Onboard target detection for line-scan hyperspectral cameras."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hyperswath.api.detecting import detect, stim
    from hyperswath.api.evaluating import Evaluation, evaluate, evaluate_split
    from hyperswath.api.models import Model, load_model
    from hyperswath.api.results import Result
    from hyperswath.api.scenes import Scene, open_scene
    from hyperswath.api.training import train
    from hyperswath_core.errors import HyperswathError
    from hyperswath_runtime.adaptation.flight import Flight
    from hyperswath_runtime.detector import Detector
    from hyperswath_runtime.stim.descriptors import stim_descriptors
    from hyperswath_runtime.stream.client.sender import Sender
    from hyperswath_runtime.stream.client.subscriber import Subscriber

__all__ = [
    "Detector",
    "Evaluation",
    "Flight",
    "HyperswathError",
    "Model",
    "Result",
    "Scene",
    "Sender",
    "Subscriber",
    "detect",
    "evaluate",
    "evaluate_split",
    "load_model",
    "open_scene",
    "stim",
    "stim_descriptors",
    "train",
]

# Each public name is imported from its module on first use, so the command line starts quickly.
_MODULE_OF = {
    "Evaluation": "hyperswath.api.evaluating",
    "evaluate": "hyperswath.api.evaluating",
    "evaluate_split": "hyperswath.api.evaluating",
    "Model": "hyperswath.api.models",
    "load_model": "hyperswath.api.models",
    "Result": "hyperswath.api.results",
    "Scene": "hyperswath.api.scenes",
    "open_scene": "hyperswath.api.scenes",
    "detect": "hyperswath.api.detecting",
    "stim": "hyperswath.api.detecting",
    "train": "hyperswath.api.training",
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


def __dir__() -> list[str]:
    return __all__
