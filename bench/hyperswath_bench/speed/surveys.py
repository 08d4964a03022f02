"""Training on simulated flights, for benchmarks whose work depends on what the pixels show."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model import Model
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.simulator import CLASSES, SimulatedFlight, simulate_flight
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_train.recipes import DEFAULT

SURVEY_SIDE = 200
NOISE_COUNTS = 3


def scene_and_points(survey: SimulatedFlight) -> tuple[Scene, list[Point]]:
    """Return the flight as a scene with its references, and a point at each of its targets."""
    calibration = Calibration(survey.dark, survey.white)
    scene = Scene(Path("survey"), survey.counts, Bands(survey.wavelength_nm), calibration)
    return scene, [Point(line, sample, CLASSES[k]) for line, sample, k in survey.targets.tolist()]


@cache
def default_model(bands: int) -> Model:
    """Train the default recipe on a simulated survey with two classes of target."""
    from hyperswath_train.build import build_model

    scene, points = scene_and_points(simulate_flight(SURVEY_SIDE, SURVEY_SIDE, bands))
    return build_model([scene], points, DEFAULT)


def next_flight(lines: int, samples: int, bands: int) -> tuple[Array, Calibration]:
    """Return the counts of another flight than the survey, in BIL order, and their calibration."""
    flight = simulate_flight(lines, samples, bands, seed=1)
    counts = np.ascontiguousarray(flight.counts.transpose(0, 2, 1)).transpose(0, 2, 1)
    return counts, Calibration(flight.dark, flight.white)


def all_target(flight: SimulatedFlight) -> SimulatedFlight:
    """Return the flight with each pixel a noisy copy of one of its targets."""
    rng, (line, sample, _), span = (
        np.random.default_rng(0),
        flight.targets.T,
        flight.white - flight.dark,
    )
    spectra = (flight.counts[line, sample] - flight.dark[sample]) / span[sample]
    counts = flight.dark + span * spectra[rng.integers(len(spectra), size=flight.counts.shape[:2])]
    counts += rng.normal(0, NOISE_COUNTS, counts.shape)
    return replace(flight, counts=counts.round().astype(flight.counts.dtype))
