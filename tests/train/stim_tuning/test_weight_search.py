import numpy as np
import pytest

from hyperswath_runtime.stim.fusion import EQUAL
from hyperswath_train.stim_tuning.tuning import tune_weights
from hyperswath_train.stim_tuning.weight_search import (
    GENERATIONS,
    OperatingPoint,
    TuningCase,
    search_weights,
)

HALF = OperatingPoint(lambda case, weights, level: level, 0.5)
START = np.full(3, 1 / 3)


def case(telling, seed=0, gap=0.5):
    """Only one descriptor tells targets from background; the others are noise."""
    rng = np.random.default_rng(seed)
    targets, background = rng.random((3, 200), "f4"), rng.random((3, 2000), "f4")
    targets[telling], background[telling] = targets[telling] / 2 + gap, background[telling] / 2
    return TuningCase("made", targets, np.arange(200), background, background)


def test_the_front_is_on_the_simplex_undominated_and_repeatable():
    cases = [case(1, seed, gap=0.3) for seed in range(3)]
    search = search_weights(cases, HALF, START, seed=4)
    assert search == search_weights(cases, HALF, START, seed=4)
    weights = np.array([point.weights for point in search.front])
    assert weights.min() >= 0
    assert weights.sum(1) == pytest.approx(1)
    costs = np.array([(-p.sensitivity, p.false_alarm_rate, p.utility_spread) for p in search.front])
    assert len(costs) > 10
    assert not ((costs[:, None] <= costs).all(2) & (costs[:, None] < costs).any(2)).any()
    assert weights[0].argmax() == 1


def test_the_search_stops_when_the_hypervolume_does():
    search = search_weights([case(2)], HALF, START)
    assert search.front[0].utility == 1
    assert len(search.hypervolumes) < GENERATIONS


def test_a_weight_can_be_held_at_zero():
    search = search_weights([case(2)], HALF, np.array([0.5, 0.5, np.nan]))
    assert {point.weights[2] for point in search.front} == {0}


def test_a_searched_threshold_rescues_scores_that_never_reach_a_half():
    made = case(0)
    low = TuningCase("low", made.targets / 4, made.starts, made.background / 4, made.sample / 4)
    tuning = tune_weights(EQUAL, [low], [low], search_threshold=True)
    assert tuning.search.front[0].utility > 0.9
    assert tuning.chosen.threshold == pytest.approx(0.125, abs=0.02)


def test_weights_that_fail_when_held_out_are_not_chosen():
    assert tune_weights(EQUAL, [case(0)], [case(0, seed=1)]).chosen.weights[0] > 0.9
    tuning = tune_weights(EQUAL, [case(0)], [case(2)])
    assert tuning.best.weights[0] > 0.9
    assert tuning.chosen == EQUAL
