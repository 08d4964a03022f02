"""Choosing a Pixel Mode back end, and checking its scores before it is used."""

import logging
from pkgutil import resolve_name
from weakref import WeakKeyDictionary

import numpy as np

from hyperswath_core.errors import BackendError, InputError
from hyperswath_core.model.model import Model
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.backends.gpu.failures import as_backend_error
from hyperswath_runtime.backends.gpu.requirements import GPU_ORDER, gpu_name, installed, require
from hyperswath_runtime.backends.onnx_session import check_import

log = logging.getLogger(__name__)

BACKENDS = {
    "numba": "cpu.backend:NumbaBackend",
    "onnx": "onnx_runtime:OnnxBackend",
    "onnx-cuda": "gpu.onnx_cuda:OnnxCudaBackend",
    "tensorrt": "gpu.tensorrt_backend:TensorRtBackend",
    "triton": "gpu.triton_backend:TritonBackend",
}
CPU_ORDER = ("numba", "onnx")
ON_ONNX_RUNTIME = ("onnx", "onnx-cuda")
# The back ends that have passed the check, for each model. Each scene and stream gets a detector of
# its own, so the result is remembered and one check serves them all.
_checked: WeakKeyDictionary[Model, set[str]] = WeakKeyDictionary()
_tried_on_counts: WeakKeyDictionary[Model, set[str]] = WeakKeyDictionary()


def backend_class(name: str) -> type[Backend]:
    """Import the named back end and return its class. Raise BackendError if it cannot run here."""
    if name not in BACKENDS:
        raise InputError(f"There is no back end {name!r}; choose auto, {', '.join(BACKENDS)}.")
    if name in GPU_ORDER:
        require(name)
    if name in ON_ONNX_RUNTIME:
        check_import()
    with as_backend_error(f"The {name} back end cannot load"):
        found: type[Backend] = resolve_name(f"{__package__}.{BACKENDS[name]}")
    return found


def choose_backend(name: str, model: Model) -> str:
    """Return the name of a back end that has reproduced the model's test vectors.

    The name `auto` selects the fastest back end that passes this check.
    """
    if name != "auto":
        _check_test_vectors(name, model)
        return name
    reasons = []
    for candidate in _candidates():
        try:
            _check_test_vectors(candidate, model)
            if candidate in GPU_ORDER:
                _try_camera_lines(candidate, model)
        except BackendError as error:
            log.warning("Passing over %s. %s", candidate, error)
            reasons.append(str(error))
        else:
            log.info("Using the %s back end.", candidate)
            return candidate
    raise BackendError(" ".join(["No back end works here.", *reasons]))


def _candidates() -> list[str]:
    """Return the names of the back ends that `auto` should try, the fastest first."""
    if not (gpu := gpu_name()):
        return list(CPU_ORDER)
    if not (ready := list(filter(installed, GPU_ORDER))):
        log.info("No back end is installed for the %s; see docs/gpu.md.", gpu)
    return [*ready, *CPU_ORDER]


def _check_test_vectors(name: str, model: Model) -> None:
    if name in _checked.setdefault(model, set()):
        return
    vectors = model.vectors["pixel"]
    with as_backend_error(f"The {name} back end cannot start"):
        scores = backend_class(name)(model.student, Calibration(), 1).score([vectors.inputs[None]])
    vectors.verify(scores[0], f"The {name} back end")
    _checked[model].add(name)


def _try_camera_lines(name: str, model: Model) -> None:
    """Score a line of uint16 BIL counts with dark and white, while another can still be chosen.

    A GPU builds other code for those than for the test vectors, which are calibrated floats.
    """
    if name in _tried_on_counts.setdefault(model, set()):
        return
    spectra = model.vectors["pixel"].inputs.astype(np.float64)
    counts = np.ones((1, *spectra.T.shape), np.uint16).transpose(0, 2, 1)
    with as_backend_error(f"The {name} back end cannot score raw counts"):
        backend_class(name)(model.student, Calibration(spectra - 1, spectra), 1).score([counts])
    _tried_on_counts[model].add(name)
