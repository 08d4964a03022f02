"""NSGA-II over the simplex of STIM's weights, on descriptors that are computed once."""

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
# The search ends when this many generations add less than this share to the hypervolume.
PATIENCE, LEAST_GAIN = 10, 1e-4
WORST = np.array([0.01, 1.01, 0.51])  # just past the worst value of each objective


@dataclass(frozen=True, eq=False)
class TuningCase:
    """Scaled descriptors of one scene or area, each as (3, pixels)."""

    name: str
    targets: Array
    starts: Array  # of each target's pixels; the highest score among them is the target's
    background: Array
    sample: Array  # what a threshold would be fitted on, with no labels

    def scores(self, weights: Array) -> tuple[Array, Array]:
        """Of the targets and of the background."""
        weights = weights.astype(np.float32)
        return np.maximum.reduceat(weights @ self.targets, self.starts), weights @ self.background


@dataclass(frozen=True)
class OperatingPoint:
    """A level, such as a threshold or a log false-alarm rate, and the threshold that it gives."""

    threshold: Callable[[TuningCase, Array, float], float]  # of a case, the weights and the level
    level: float
    searched: tuple[float, float] | None = None  # the range of levels to try

    def rates(self, case: TuningCase, weights: Array, level: float) -> tuple[float, float, float]:
        """Sensitivity, false-alarm rate, and utility: sensitivity (1 - false-alarm rate)."""
        cut = self.threshold(case, weights, level)
        found, false = (np.count_nonzero(s > cut) / len(s) for s in case.scores(weights))
        return float(found), float(false), float(found * (1 - false))


@dataclass(frozen=True)
class Solution:
    """Means over the cases."""

    weights: tuple[float, float, float]
    level: float
    sensitivity: float
    false_alarm_rate: float
    utility: float
    utility_spread: float


@dataclass(frozen=True)
class SearchResult:
    front: list[Solution]  # by falling utility
    hypervolumes: list[float]  # one per generation


def measure(
    cases: Sequence[TuningCase], operating: OperatingPoint, weights: Array, level: float
) -> Solution:
    rates = np.array([operating.rates(case, weights, level) for case in cases])
    found, false, utility = rates.mean(0).tolist()
    return Solution(tuple(weights.tolist()), level, found, false, utility, float(rates[:, 2].std()))


def search_weights(
    cases: Sequence[TuningCase],
    operating: OperatingPoint,
    start: Array,
    seed: int = 0,
    progress: Progress = no_progress,
) -> SearchResult:
    """Raise sensitivity, and lower false alarms and the spread of utility across the cases.

    The paper maximises the inverse of that spread, which gives the same front but no finite
    hypervolume. `start` joins the first generation; a weight that is NaN there is held at zero.
    """
    problem, rng = _Weights(cases, operating, ~np.isnan(start)), np.random.default_rng(seed)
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
    # Of equally useful points, the nearest to the start has been fitted least.
    front.sort(key=lambda s: (-s.utility, np.nansum(np.square(s.weights - start))))
    return SearchResult(front, volumes)


class _Weights(Problem):  # type: ignore[misc]
    """The genes are three weights and, if it is searched, the level."""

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
    def _do(self, problem: _Weights, population: Array, **_: Any) -> Array:
        weights = population[:, :3].clip(0) * problem.free
        weights[weights.sum(1) == 0] = problem.free
        return np.column_stack([weights / weights.sum(1, keepdims=True), population[:, 3:]])
