from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from hyperswath import Detector, HyperswathError
from hyperswath_core.model.parity import log_odds_error
from hyperswath_export.student_file import export_onnx
from support.commands import hyperswath


def test_one_fp32_file_with_a_dynamic_batch(model, model_path, reflectance, tmp_path):
    hyperswath("export", model_path, "--onnx", tmp_path / "student.onnx")
    (path,) = tmp_path.iterdir()
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    assert {tensor.data_type for tensor in graph.graph.initializer} == {onnx.TensorProto.FLOAT}
    for spectra in (reflectance[0, :1], reflectance[10]):
        (scores,) = ReferenceEvaluator(graph).run(None, {"spectra": spectra})
        assert log_odds_error(scores, Detector(model).score(spectra)) < 2e-4


def test_a_graph_that_misses_the_test_vectors_is_not_written(model, tmp_path):
    wrong = replace(
        model, student=replace(model.student, bias3=model.student.bias3 + np.float32(0.01))
    )
    with pytest.raises(HyperswathError, match="test vectors"):
        export_onnx(wrong, tmp_path / "student.onnx")
    assert not any(tmp_path.iterdir())
