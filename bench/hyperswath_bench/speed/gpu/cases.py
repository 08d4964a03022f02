"""What the GPU benchmark times: the default recipe's model, on the flight that trained it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hyperswath_bench.speed.gpu import scoring_paths
from hyperswath_bench.speed.gpu.camera_lines import Feed
from hyperswath_bench.speed.gpu.scoring_paths import ScoringPath
from hyperswath_bench.speed.gpu.tables import CONTEXT, PIXEL, PIXELS
from hyperswath_bench.speed.gpu.tolerance import expecting
from hyperswath_bench.speed.surveys import scene_and_points
from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.scenes.simulator import SimulatedFlight, simulate_flight
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.gpu.driver import Gpu
from hyperswath_runtime.backends.gpu.requirements import GPU_ORDER, installed
from hyperswath_runtime.detector import Detector
from hyperswath_train.build import build_model
from hyperswath_train.recipes import DEFAULT

LINES, SAMPLES = 10, PIXELS // 10
CONTEXT_SIDES = {1: 5, PIXELS: 100}  # by batch size; the paper's batch of 1 is a 5 x 5 patch
EAGER, GRAPHED = "torch eager", "torch, CUDA graph"


@dataclass(frozen=True)
class Case:
    """One scoring path to time at one batch size, with the scores that it must reproduce."""

    mode: str
    batch: int  # in pixels; 1 means one spectrum, or in Context Mode one patch
    name: str
    make: Callable[[], ScoringPath]
    wanted: ModelTestVectors


def default_model(bands: int) -> tuple[Model, SimulatedFlight]:
    survey = simulate_flight(max(CONTEXT_SIDES.values()), SAMPLES, bands)
    scene, points = scene_and_points(survey)
    return build_model([scene], points, DEFAULT), survey


def corner(survey: SimulatedFlight, lines: int, samples: int) -> tuple[Array, Calibration]:
    """Return the counts of the flight's first lines and samples, and their calibration."""
    calibration = Calibration(survey.dark[:samples], survey.white[:samples])
    return survey.counts[:lines, :samples], calibration


def pixel_cases(model: Model, survey: SimulatedFlight, gpu: Gpu) -> list[Case]:
    cases = []
    for lines, samples in ((1, 1), (LINES, SAMPLES)):
        raw, calibration = corner(survey, lines, samples)
        (counts,) = Feed(line_by_line=False, pinned=True).parts(gpu, raw)
        wanted = expecting(model, "pixel", Detector(model, calibration, "numba").score(raw))
        arguments, names = (model, calibration, counts), [*filter(installed, GPU_ORDER), "numba"]
        paths = {name: partial(scoring_paths.our_pixels, name, *arguments) for name in names}
        for name in (EAGER, GRAPHED):
            paths[name] = partial(scoring_paths.torch_pixels, name == GRAPHED, *arguments)
        cases += [Case(PIXEL, lines * samples, *path, wanted) for path in paths.items()]
    return cases


def context_cases(model: Model, survey: SimulatedFlight) -> list[Case]:
    """Return cases for `numba` alone: the default recipe's Context Mode is always on the CPU."""
    cases = []
    for batch, side in CONTEXT_SIDES.items():
        raw, calibration = corner(survey, side, side)
        arguments = model, calibration, np.ascontiguousarray(raw)
        wanted = expecting(model, "context", Detector(model, calibration, "numba").context(raw))
        path = partial(scoring_paths.our_context, *arguments)
        cases.append(Case(CONTEXT, batch, "numba", path, wanted))
    return cases
