"""Searches for STIM's three weights with NSGA-II, a multi-objective genetic algorithm.

The weights are non-negative and sum to 1. The descriptors that they combine are computed only once,
before the search.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.core.repair import Repair
from pymoo.indicators.hv import HV

from hyperswath_core.arrays import Array
from hyperswath_core.progress import Progress, no_progress

POPULATION, GENERATIONS = 50, 50
# The search ends when PATIENCE generations add less than LEAST_GAIN (a fraction) to the
# hypervolume, which measures how good the Pareto front is.
PATIENCE, LEAST_GAIN = 10, 1e-4
# The hypervolume's reference point, just past the worst value of each objective.
WORST = np.array([0.01, 1.01, 0.51])


@dataclass(frozen=True, eq=False)
class TuningCase:
    """The scaled descriptors of one labelled scene, or of part of one.

    `targets`, `background` and `sample` are each (3, pixels).
    """

    name: str
    targets: Array
    starts: Array  # where each target's pixels start; a target's score is the highest of them
    background: Array
    sample: Array  # unlabelled pixels that a threshold would be fitted on

    def scores(self, weights: Array) -> tuple[Array, Array]:
        """Return the targets' scores and the background's scores under these weights."""
        weights = weights.astype(np.float32)
        return np.maximum.reduceat(weights @ self.targets, self.starts), weights @ self.background


@dataclass(frozen=True)
class OperatingPoint:
    """A rule that turns a level into a threshold.

    The level is either the threshold itself or the log10 of a false-alarm rate.
    """

    threshold: Callable[[TuningCase, Array, float], float]  # takes a case, weights and a level
    level: float
    searched: tuple[float, float] | None = None  # the range of levels to try, if any

    def rates(self, case: TuningCase, weights: Array, level: float) -> tuple[float, float, float]:
        """Return the sensitivity, the false-alarm rate and the utility.

        The utility is sensitivity * (1 - false-alarm rate).
        """
        threshold = self.threshold(case, weights, level)
        sensitivity, false_alarm_rate = (
            np.count_nonzero(s > threshold) / len(s) for s in case.scores(weights)
        )
        return (
            float(sensitivity),
            float(false_alarm_rate),
            float(sensitivity * (1 - false_alarm_rate)),
        )


@dataclass(frozen=True)
class Solution:
    """One choice of weights and level, with its results averaged over the cases."""

    weights: tuple[float, float, float]
    level: float
    sensitivity: float
    false_alarm_rate: float
    utility: float
    utility_spread: float  # the standard deviation of the utility across the cases


@dataclass(frozen=True)
class SearchResult:
    front: list[Solution]  # the Pareto front, with the highest utility first
    hypervolumes: list[float]  # one per generation


def measure(
    cases: Sequence[TuningCase], operating: OperatingPoint, weights: Array, level: float
) -> Solution:
    rates = np.array([operating.rates(case, weights, level) for case in cases])
    sensitivity, false_alarm_rate, utility = rates.mean(0).tolist()
    return Solution(
        tuple(weights.tolist()),
        level,
        sensitivity,
        false_alarm_rate,
        utility,
        float(rates[:, 2].std()),
    )


def search_weights(
    cases: Sequence[TuningCase],
    operating: OperatingPoint,
    start: Array,
    seed: int = 0,
    progress: Progress = no_progress,
) -> SearchResult:
    """Search for high sensitivity, few false alarms, and a utility that varies little by case.

    The paper maximises the inverse of the utility's spread, which leads to the same front but has
    no finite hypervolume. `start` joins the first generation; a weight that is NaN in `start` is
    held at zero.
    """
    problem, rng = _WeightProblem(cases, operating, ~np.isnan(start)), np.random.default_rng(seed)
    first = np.column_stack(
        [rng.dirichlet(np.ones(3), POPULATION), rng.uniform(*problem.levels, POPULATION)]
    )
    first[:4, :3], first[:4, 3] = [np.nan_to_num(start), *np.eye(3)], operating.level
    algorithm = NSGA2(POPULATION, sampling=first[:, : problem.n_var], repair=_OntoSimplex())
    algorithm.setup(problem, termination=("n_gen", GENERATIONS), seed=seed)
    volume, volumes = HV(ref_point=WORST), list[float]()
    while algorithm.has_next():
        algorithm.next()
        volumes.append(float(volume(algorithm.opt.get("F"))))
        progress(len(volumes), GENERATIONS)
        if len(volumes) > PATIENCE and max(volumes) <= (1 + LEAST_GAIN) * max(volumes[:-PATIENCE]):
            break
    progress(len(volumes), len(volumes))
    front = [problem.solution(genes) for genes in algorithm.opt.get("X")]
    # Among solutions of equal utility, prefer the nearest to the start: it is the least fitted.
    front.sort(key=lambda s: (-s.utility, np.nansum(np.square(s.weights - start))))
    return SearchResult(front, volumes)


class _WeightProblem(Problem):  # type: ignore[misc]
    """The problem for pymoo. Its genes are the three weights and, if it is searched, the level."""

    def __init__(self, cases: Sequence[TuningCase], operating: OperatingPoint, free: Array) -> None:
        self.cases, self.operating, self.free = cases, operating, free
        self.levels = operating.searched or (operating.level, operating.level)
        count = 4 if operating.searched else 3
        low, high = np.array([[0, 0, 0, self.levels[0]], [1, 1, 1, self.levels[1]]])[:, :count]
        super().__init__(n_var=count, n_obj=3, xl=low, xu=high)

    def solution(self, genes: Array) -> Solution:
        level = float(genes[3]) if self.operating.searched else self.operating.level
        return measure(self.cases, self.operating, genes[:3], level)

    def _evaluate(self, population: Array, out: dict[str, Any], *_: Any, **__: Any) -> None:
        solutions = map(self.solution, population)
        out["F"] = np.array(
            [(-s.sensitivity, s.false_alarm_rate, s.utility_spread) for s in solutions]
        )


class _OntoSimplex(Repair):  # type: ignore[misc]
    """Makes each candidate's weights non-negative, zero where held, and sum to 1."""

    def _do(self, problem: _WeightProblem, population: Array, **_: Any) -> Array:
        weights = population[:, :3].clip(0) * problem.free
        weights[weights.sum(1) == 0] = problem.free
        return np.column_stack([weights / weights.sum(1, keepdims=True), population[:, 3:]])
