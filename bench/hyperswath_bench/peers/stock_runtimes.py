"""Runs the student on off-the-shelf runtimes, each on one thread.

The raw counts are calibrated first, with the fastest NumPy code that we know.
"""

import logging
import sys
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_core.extras import install_advice
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.onnx_session import open_session
from hyperswath_runtime.backends.student_graph import student_graph
from hyperswath_train.networks.student import unfold

log = logging.getLogger(__name__)
Scorer = Callable[[Array], Array]


def onnx_runtime(student: Student) -> Scorer:
    session = open_session(student_graph(student).SerializeToString(), 1)
    return lambda spectra: session.run(None, {"spectra": spectra})[0]


def openvino(student: Student) -> Scorer:
    # Block OpenVINO's telemetry module, which would send usage reports.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    from openvino import Core

    core = Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    graph = core.read_model(student_graph(student).SerializeToString())
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda spectra: request.infer([spectra], share_inputs=True)[0]


def torch_eager(student: Student) -> Scorer:
    torch.set_num_threads(1)
    net, mean = unfold(student), torch.tensor(student.mean)
    return lambda spectra: net(torch.from_numpy(spectra) - mean).numpy()


def stock_runtimes(student: Student) -> dict[str, Scorer]:
    """Return a scorer for each installed runtime, by name. Each takes float32 (pixels, bands)."""
    found = {"ONNX Runtime": onnx_runtime(student), "torch": torch_eager(student)}
    if find_spec("openvino"):
        return found | {"OpenVINO": openvino(student)}
    log.warning("OpenVINO is not installed, so it is left out. %s", install_advice("bench"))
    return found


def calibrated(scorer: Scorer, calibration: Calibration, bands: int, lines_per_call: int) -> Scorer:
    """Wrap a scorer so that it takes raw lines, which it calibrates in one reused buffer.

    Unlike Hyperswath, the result does not test whether each pixel is valid.
    """
    gain, offset = (
        np.ascontiguousarray(x, np.float32) for x in calibration.affine(np.arange(bands))
    )
    buffer = np.empty((lines_per_call, *gain.shape), np.float32)

    def score(raw: Array) -> Array:
        scores = []
        for first in range(0, len(raw), lines_per_call):
            values = buffer[: len(raw) - first]
            for line, counts in zip(values, raw[first:], strict=False):
                line[...] = counts
                line *= gain
                line += offset
            scores.append(scorer(values.reshape(-1, bands)))
        return np.concatenate(scores).reshape(*raw.shape[:2], -1)

    return score


def plainly_calibrated(scorer: Scorer, calibration: Calibration) -> Scorer:
    """Like `calibrated`, but with one expression on the whole batch, as most would write it."""
    dark, white = (np.asarray(x, np.float32) for x in (calibration.dark, calibration.white))
    gain = 1 / (white - dark)
    return lambda raw: scorer(((raw - dark) * gain).reshape(-1, raw.shape[-1]))
