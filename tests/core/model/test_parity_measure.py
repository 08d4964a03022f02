import numpy as np
import pytest

from hyperswath import HyperswathError
from hyperswath_core.model.parity import ModelTestVectors, log_odds_error

SCORES = np.array([[-30.0], [0.0], [12.0], [np.nan]])


@pytest.mark.parametrize("change", [(0, -31), (2, 100), (2, 12.01), (3, 1), (1, np.nan)])
def test_a_wrong_score_is_refused_however_extreme_it_is(change):
    vectors, scores = ModelTestVectors.record(SCORES, SCORES, SCORES + 1e-6), SCORES.copy()
    assert vectors.verify(scores + 1e-5, "It") == pytest.approx(1e-5)
    scores[change[0]] = change[1]
    with pytest.raises(HyperswathError, match="in log-odds"):
        vectors.verify(scores, "It")


def test_another_shape_is_infinitely_wrong():
    assert log_odds_error(SCORES, SCORES[:, 0]) == np.inf


def test_a_default_model_is_judged_in_log_odds(adaptive_model):
    for vectors in adaptive_model.vectors.values():
        assert not vectors.in_probability
        assert vectors.tolerance < 2e-3
