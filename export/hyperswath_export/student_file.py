"""Exporting the student, which is Pixel Mode's network, as an ONNX file for other runtimes."""

from pathlib import Path

from hyperswath_core.files import atomic_path
from hyperswath_core.model.model import Model
from hyperswath_runtime.backends.onnx_session import open_session
from hyperswath_runtime.backends.student_graph import student_graph


def export_onnx(model: Model, path: Path) -> float:
    """Write the file if it reproduces the test vectors, and return its error in log-odds."""
    graph = student_graph(model.student, model.classes).SerializeToString()
    vectors = model.vectors["pixel"]
    scores = open_session(graph, 1).run(None, {"spectra": vectors.inputs})[0]
    error = vectors.verify(scores, "The ONNX graph")
    with atomic_path(path) as scratch:
        scratch.write_bytes(graph)
    return error
