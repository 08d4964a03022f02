"""The student as an ONNX file for other runtimes."""

from pathlib import Path

from hyperswath_core.errors import BackendError
from hyperswath_core.files import atomic_path
from hyperswath_core.model import TOLERANCE, Model
from hyperswath_runtime.onnx_session import open_session
from hyperswath_runtime.student_graph import student_graph


def export_onnx(model: Model, path: Path) -> float:
    """Write the file if it reproduces the test vectors, and give its error in probability."""
    graph = student_graph(model.student, model.classes).SerializeToString()
    vectors = model.vectors["pixel"]
    error = vectors.error(open_session(graph, 1).run(None, {"spectra": vectors.inputs})[0])
    if error > TOLERANCE:
        raise BackendError(
            f"The ONNX graph is off by {error:.2g} in probability on the model's test vectors, "
            f"over the limit of {TOLERANCE:g}, so it was not written."
        )
    with atomic_path(path) as scratch:
        scratch.write_bytes(graph)
    return error
