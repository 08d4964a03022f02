"""Exporting the network that Context Mode runs."""

import io
import warnings
from copy import deepcopy

import onnx
import torch

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import TeacherGraph, TeacherInput
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_runtime.backends.student_graph import OPSET


def export_teacher(
    net: torch.nn.Module, tile: Array, halo: int, stride: int, reads: TeacherInput
) -> tuple[TeacherGraph, ModelTestVectors]:
    """Return the teacher as an ONNX graph, and test vectors that hold its scores for `tile`.

    See TeacherGraph for `halo`, `stride` and `reads`.
    """
    sizes = {0: "lines", 1: "samples"}
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes a tenth of the time of its successor.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net,
            (torch.from_numpy(tile),),
            buffer := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["tile"],
            output_names=["score"],
            dynamic_axes={"tile": sizes, "score": {k: f"inner_{v}" for k, v in sizes.items()}},
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(buffer.getvalue())
    for node in graph.graph.node:
        node.ClearField("doc_string")  # it can hold paths of the training machine
    expected = deepcopy(net).double()(torch.from_numpy(tile).double()).numpy()
    vectors = ModelTestVectors.record(
        tile, expected, net(torch.from_numpy(tile)).numpy(), in_probability=reads != "scores"
    )
    return TeacherGraph(graph.SerializeToString(), halo, stride, reads), vectors
