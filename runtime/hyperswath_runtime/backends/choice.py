"""Choosing a Pixel Mode back end, and checking its scores before it is used."""

import logging
from pkgutil import resolve_name
from weakref import WeakKeyDictionary

from hyperswath_core.errors import BackendError, InputError
from hyperswath_core.model.model import Model
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.backends.gpu.requirements import GPU_ORDER, gpu_name, installed, require

log = logging.getLogger(__name__)

BACKENDS = {
    "numba": "cpu.backend:NumbaBackend",
    "onnx": "onnx_runtime:OnnxBackend",
    "onnx-cuda": "gpu.onnx_cuda:OnnxCudaBackend",
    "tensorrt": "gpu.tensorrt_backend:TensorRtBackend",
    "triton": "gpu.triton_backend:TritonBackend",
}
CPU_ORDER = ("numba", "onnx")
# Each scene and stream gets a detector of its own, and one check serves them all.
_proved: WeakKeyDictionary[Model, set[str]] = WeakKeyDictionary()


def backend_class(name: str) -> type[Backend]:
    if name not in BACKENDS:
        raise InputError(f"There is no back end {name!r}; choose auto, {', '.join(BACKENDS)}.")
    if name in GPU_ORDER:
        require(name)
    try:
        found: type[Backend] = resolve_name(f"{__package__}.{BACKENDS[name]}")
    except ImportError as error:
        raise BackendError(f"The {name} back end cannot load: {error}.") from error
    return found


def choose_backend(name: str, model: Model) -> str:
    """The name of a back end that has reproduced the model's test vectors."""
    if name != "auto":
        _prove(name, model)
        return name
    reasons = []
    for candidate in _candidates():
        try:
            _prove(candidate, model)
        except BackendError as error:
            log.warning("%s", error)
            reasons.append(str(error))
        else:
            log.info("Using the %s back end.", candidate)
            return candidate
    raise BackendError(" ".join(["No back end works here.", *reasons]))


def _candidates() -> list[str]:
    """The fastest first."""
    if not (gpu := gpu_name()):
        return list(CPU_ORDER)
    if not (ready := list(filter(installed, GPU_ORDER))):
        log.info("No back end is installed for the %s; see docs/gpu.md.", gpu)
    return [*ready, *CPU_ORDER]


def _prove(name: str, model: Model) -> None:
    if name in _proved.setdefault(model, set()):
        return
    vectors = model.vectors["pixel"]
    backend = backend_class(name)(model.student, Calibration(), 1)
    vectors.verify(backend.score([vectors.inputs[None]])[0], f"The {name} back end")
    _proved[model].add(name)
