import numpy as np
import pytest

from hyperswath_core.model.thresholds import Thresholds


@pytest.mark.parametrize("rate", [1e-2, 1e-3, 1e-4, 1e-5])
def test_a_known_tail_gives_the_rate_asked_for(rate):
    scales = np.array([0.7, 2.0])
    fitted = Thresholds.fit(np.random.default_rng(0).exponential(scales, (20_000, 2)))
    np.testing.assert_allclose(np.log(rate) + fitted.at(rate) / scales, 0, atol=np.log(2))


def test_a_flat_background_still_gives_rising_thresholds():
    fitted = Thresholds.fit(np.full((50, 1), -8.0))
    assert -8 < fitted.at(1e-2) < fitted.at(1e-4)


def test_the_user_is_told_only_of_a_rate_that_was_not_measured(caplog):
    fitted = Thresholds.fit(np.random.default_rng(0).normal(size=(5000, 1)))
    fitted.warn_if_extrapolated(1e-2)
    assert not caplog.text
    fitted.warn_if_extrapolated(1e-4)
    assert "0.0001 is extrapolated" in caplog.text


def test_an_extrapolated_threshold_stays_under_the_marked_targets_scores():
    background = np.random.default_rng(0).exponential(2, (800, 2)) - 8
    free, bent = Thresholds.fit(background), Thresholds.fit(background, np.array([7, -5]))
    assert bent.at(1e-3)[0] < bent.at(1e-4)[0] < bent.at(1e-6)[0] < 7 < free.at(1e-4)[0]
    assert bent.at(0.05)[0] == free.at(0.05)[0]
    # Targets that score like measured background say nothing of where scores level off.
    assert bent.at(1e-4)[1] == free.at(1e-4)[1]
