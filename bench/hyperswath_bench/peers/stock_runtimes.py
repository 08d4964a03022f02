"""Runs the student on off-the-shelf runtimes, each on one thread.

The raw counts are calibrated first, with the fastest NumPy code that we know.
"""

import logging
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Literal

import numpy as np
import torch
from onnx import TensorProto, helper

from hyperswath_bench.timing import time_in_turns
from hyperswath_core.arrays import Array, spans
from hyperswath_core.extras import install_advice
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.onnx_session import open_session
from hyperswath_runtime.backends.student_graph import student_graph
from hyperswath_train.networks.student import unfold

log = logging.getLogger(__name__)
Scorer = Callable[[Array], Array]
TRIAL_RUNS = 7


def _for_either_order(student: Student, load: Callable[[bytes], Scorer]) -> Scorer:
    """Load the student's graph twice: as exported, and for spectra that lie band by band."""
    graph = student_graph(student)
    by_pixel = load(graph.SerializeToString())
    shape = student.bands, "pixels"
    graph.graph.input[0].CopyFrom(helper.make_tensor_value_info("bands", TensorProto.FLOAT, shape))
    graph.graph.node.insert(0, helper.make_node("Transpose", ["bands"], ["spectra"], perm=[1, 0]))
    by_band = load(graph.SerializeToString())
    return lambda spectra: by_pixel(spectra) if spectra.flags.c_contiguous else by_band(spectra.T)


def onnx_runtime(graph: bytes) -> Scorer:
    session = open_session(graph, 1)
    name = session.get_inputs()[0].name
    return lambda spectra: session.run(None, {name: spectra})[0]


def openvino(graph: bytes) -> Scorer:
    # Block OpenVINO's telemetry module, which would send usage reports.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    from openvino import Core

    core = Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
    return lambda spectra: request.infer([spectra], share_inputs=True)[0]


def torch_eager(student: Student) -> Scorer:
    torch.set_num_threads(1)
    net, mean = unfold(student), torch.tensor(student.mean)
    return lambda spectra: net(torch.from_numpy(spectra) - mean).numpy()


def stock_runtimes(student: Student) -> dict[str, Scorer]:
    """Return a scorer for each installed runtime, by name. Each takes float32 (pixels, bands)."""
    found = {
        "ONNX Runtime": _for_either_order(student, onnx_runtime),
        "torch": torch_eager(student),
    }
    if find_spec("openvino"):
        return found | {"OpenVINO": _for_either_order(student, openvino)}
    log.warning("OpenVINO is not installed, so it is left out. %s", install_advice("bench"))
    return found


def tuned(scorer: Scorer, calibration: Calibration, raw: Array) -> tuple[Scorer, float]:
    """Wrap a scorer so that it takes raw lines, in the way that is fastest on `raw`.

    Return it with its seconds. Unlike Hyperswath, it does not test whether each pixel is valid.
    """
    ways = product((1, 2, len(raw)), (False, True))
    choices = {str(way): _calibrated(scorer, calibration, raw.shape[2], *way) for way in ways}
    trial = time_in_turns({way: partial(peer, raw) for way, peer in choices.items()}, TRIAL_RUNS, 1)
    best = min(trial, key=lambda way: trial[way].median_s)
    return choices[best], trial[best].median_s


def _calibrated(
    scorer: Scorer, calibration: Calibration, bands: int, lines_per_call: int, by_band: bool
) -> Scorer:
    """Calibrate into one reused buffer. If that lies `by_band`, BIL lines need no transposing."""
    order: Literal["C", "F"] = "F" if by_band else "C"
    gain, offset = (
        np.array(x, np.float32, order=order) for x in calibration.affine(np.arange(bands))
    )
    samples = len(gain)
    buffer = np.empty(lines_per_call * samples * bands, np.float32)

    def score(raw: Array) -> Array:
        scores = []
        for span in spans(len(raw), lines_per_call):
            values = buffer[: raw[span].size].reshape((-1, bands), order=order)
            for pixels, counts in zip(spans(len(values), samples), raw[span], strict=True):
                line = values[pixels]
                line[...] = counts
                line *= gain
                line += offset
            scores.append(scorer(values))
        return np.concatenate(scores).reshape(*raw.shape[:2], -1)

    return score
