"""Calibration, the validity test and the student as one ONNX graph, for stock GPU runtimes."""

from dataclasses import replace
from itertools import count

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import LARGEST_VALUE, Calibration
from hyperswath_runtime.backends.base import input_affine
from hyperswath_runtime.backends.gpu.gpu_queue import BatchLayout
from hyperswath_runtime.backends.student_graph import student_graph

COUNTS = np.dtype(np.uint16)
GAIN_INPUTS = ("adapted_gain", "adapted_offset")  # the rows of `gain_rows`, each (used bands,)


def raw_input(student: Student, samples: int, layout: BatchLayout) -> tuple[type, tuple[int, ...]]:
    """Return the type and shape of one line of the graph's input `raw`.

    TensorRT has no uint16, so each 16-bit count is passed as two bytes.
    """
    shape = (student.bands, samples) if layout.bil else (samples, student.bands)
    return (np.uint8, (*shape, 2)) if layout.dtype == COUNTS else (np.float32, shape)


def calibration_inputs(
    student: Student, calibration: Calibration, layout: BatchLayout
) -> dict[str, Array]:
    """Return the graph's calibration arrays, by input name.

    They are inputs and not constants, so that a new dark or white needs no new TensorRT engine.
    """
    gain, offset = input_affine(student, calibration)
    dead = np.isnan(gain).any(1, keepdims=True)
    inputs = {
        "raw_gain": gain,
        "raw_offset": offset,
        # No input may hold NaN, because a runtime may optimise its comparisons on the assumption
        # that there is none. So a dead element gets a saturation level that every value exceeds.
        "saturation": np.where(dead, -LARGEST_VALUE, layout.saturation),
        "ignore": np.nan_to_num([[layout.ignore]], nan=layout.saturation),
    }
    return {name: np.nan_to_num(array).astype(np.float32) for name, array in inputs.items()}


def raw_graph(student: Student, calibration: Calibration, layout: BatchLayout) -> bytes:
    """Return a serialised graph that computes `raw_score` from `raw`.

    Its other inputs are `calibration_inputs` and GAIN_INPUTS. `raw` holds any number of lines, each
    with the type and shape that `raw_input` returns.
    """
    model = student_graph(replace(student, mean=0 * student.mean), select=False)
    graph, numbers = model.graph, count()
    layers = list(graph.node)
    del graph.node[:], graph.input[:], graph.output[:]

    def node(kind: str, *inputs: object, output: str = "", **attributes: object) -> str:
        names = [x if isinstance(x, str) else constant(x) for x in inputs]
        output = output or f"{kind}{next(numbers)}"
        graph.node.append(helper.make_node(kind, names, [output], **attributes))  # type: ignore[arg-type]
        return output

    def constant(value: object) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        graph.initializer.append(numpy_helper.from_array(array, f"constant{next(numbers)}"))
        return str(graph.initializer[-1].name)

    value = "raw"
    if layout.dtype == COUNTS:
        value = node("Cast", value, to=TensorProto.FLOAT)
        low, high = (node("Gather", value, byte, axis=3) for byte in (0, 1))
        value = node("Add", low, node("Mul", high, 256.0))
    if layout.bil:
        value = node("Transpose", value, perm=[0, 2, 1])
    if len(student.used) < student.bands:
        value = node("Gather", value, student.used, axis=2)

    in_range = node(
        "And", node("Less", value, "saturation"), node("Greater", value, -LARGEST_VALUE)
    )
    kept = node("Or", node("Less", value, "ignore"), node("Greater", value, "ignore"))
    # A pixel is valid if the sum of its absolute values is positive. An unusable value counts as a
    # negative number so large that it outweighs all the pixel's other values.
    magnitudes = node("Where", node("And", in_range, kept), node("Abs", value), -(LARGEST_VALUE**2))
    valid = node("Greater", node("Reshape", node("ReduceSum", magnitudes, [2]), [-1, 1]), 0.0)

    centred = node("Add", node("Mul", value, "raw_gain"), "raw_offset")
    adapted = node("Add", node("Mul", centred, GAIN_INPUTS[0]), GAIN_INPUTS[1])
    node("Reshape", adapted, [-1, len(student.used)], output="spectra")
    graph.node.extend(layers)
    node("Where", valid, "score", np.nan, output="raw_score")

    kind, line = raw_input(student, calibration.samples or 1, layout)
    stored, floats = helper.np_dtype_to_tensor_dtype(np.dtype(kind)), TensorProto.FLOAT
    describe = helper.make_tensor_value_info
    graph.input.append(describe("raw", stored, ["lines", *line]))
    for name, array in calibration_inputs(student, calibration, layout).items():
        graph.input.append(describe(name, floats, array.shape))
    graph.input.extend(describe(name, floats, student.used.shape) for name in GAIN_INPUTS)
    graph.output.append(describe("raw_score", floats, ["pixels", student.classes]))
    return bytes(model.SerializeToString())
