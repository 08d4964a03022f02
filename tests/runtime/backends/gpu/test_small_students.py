"""Students of the default recipe's size, which are narrower than the kernel's matrix products."""

from unittest.mock import Mock

import numpy as np
import pytest

from hyperswath_bench.speed.workloads import random_student, raw_lines
from hyperswath_core.model.parity import log_odds_error
from support.gpu import GPU_ENGINES, engine_class, expected

pytestmark = pytest.mark.parametrize("name", GPU_ENGINES)


@pytest.mark.parametrize("units", [(16, 16), (16, 8), (8, 8)], ids=str)
@pytest.mark.parametrize("classes", range(1, 8))
def test_scores_are_torchs(name, units, classes, monkeypatch, tmp_path):
    (raw, calibration), student = raw_lines(2, 37, 70), random_student(70, classes, units)
    scores = engine_class(name, monkeypatch, tmp_path)(student, calibration, 1).score([raw])
    assert log_odds_error(scores, expected(student, raw, calibration)) < 5e-5


def test_new_gains_build_nothing_and_send_one_spectrum(name, monkeypatch, tmp_path):
    (raw, calibration), student = raw_lines(2, 301, 70), random_student(70, 2, (16, 8))
    backend = engine_class(name, monkeypatch, tmp_path)(student, calibration, 1)
    for _ in range(3):
        backend.score(lines := np.split(raw, 2))
    monkeypatch.setattr(backend, "scorer", Mock(side_effect=AssertionError))
    monkeypatch.setattr(backend.gpu, "capture", Mock(side_effect=AssertionError))
    monkeypatch.setattr(backend.gpu, "write", write := Mock(wraps=backend.gpu.write))
    for gains in np.random.default_rng(0).uniform(0.5, 2, (3, 70)).astype("f4"):
        wanted = expected(student.with_gains(gains), raw, calibration)
        for _ in range(2):
            assert log_odds_error(backend.score(lines, gains), wanted) < 5e-5
    assert [call.args[1].nbytes for call in write.call_args_list] == [1024] * 3
