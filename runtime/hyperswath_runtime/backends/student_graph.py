"""The student as an ONNX graph, built from its weights with no torch."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from hyperswath_core.model.student import NORM_EPSILON, Student

OPSET = 20  # the first opset that has a Gelu operator
IR_VERSION = 9


def student_graph(student: Student, classes: Sequence[str] = (), select: bool = True) -> ModelProto:
    """Build a graph from float32 `spectra` (pixels, bands) to `score` (pixels, classes).

    If `select` is true, the graph takes all bands and picks out those that the student uses.
    Otherwise its input must hold only the used bands.
    """
    weights = {k: v for k, v in vars(student).items() if k not in ("bands", "used")}
    node = helper.make_node
    nodes, spectra = [], "spectra"
    if select and len(student.used) < student.bands:
        weights["used"] = student.used.astype(np.int64)
        nodes, spectra = [node("Gather", ["spectra", "used"], ["kept"], axis=1)], "kept"
    nodes += [
        node("Sub", [spectra, "mean"], ["centred"]),
        node("Gemm", ["centred", "weight1", "bias1"], ["linear1"], transB=1),
        node("LayerNormalization", ["linear1", "gain", "shift"], ["normal"], epsilon=NORM_EPSILON),
        node("Gelu", ["normal"], ["hidden1"]),
        node("Gemm", ["hidden1", "weight2", "bias2"], ["linear2"], transB=1),
        node("Gelu", ["linear2"], ["hidden2"]),
        node("Gemm", ["hidden2", "weight3", "bias3"], ["score"], transB=1),
    ]
    bands = student.bands if select else len(student.used)
    graph = helper.make_graph(
        nodes,
        "student",
        [helper.make_tensor_value_info("spectra", TensorProto.FLOAT, ["pixels", bands])],
        [helper.make_tensor_value_info("score", TensorProto.FLOAT, ["pixels", student.classes])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(
        graph,
        producer_name="hyperswath",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    helper.set_model_props(model, {"classes": json.dumps(list(classes))})
    return model
