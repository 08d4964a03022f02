"""Turning a simulated flight into what training takes."""

from pathlib import Path

from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.simulator import CLASSES, SimulatedFlight
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration


def scene_and_points(survey: SimulatedFlight) -> tuple[Scene, list[Point]]:
    """Return the flight as a scene with its references, and a point at each of its targets."""
    calibration = Calibration(survey.dark, survey.white)
    scene = Scene(Path("survey"), survey.counts, Bands(survey.wavelength_nm), calibration)
    return scene, [Point(line, sample, CLASSES[k]) for line, sample, k in survey.targets.tolist()]
