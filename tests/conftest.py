import os
from dataclasses import replace
from importlib.util import find_spec

import pytest

from hyperswath_core.model.model_file import load_model, save_model
from hyperswath_core.scenes.simulator import simulate_flight

# The tests start hundreds of commands, which should not each compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

if find_spec("hypothesis"):  # the GPU tests run without it
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, max_examples=40, database=None
    )
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def flight():
    return simulate_flight(120, 83, bands=40, seed=1)


@pytest.fixture(scope="session")
def long_flight():
    """Another flight with the same camera, a little over 14 of adaptation's blocks long."""
    return simulate_flight(5600, 83, bands=40, seed=2)


@pytest.fixture(scope="session")
def reflectance(flight):
    return ((flight.counts - flight.dark) / (flight.white - flight.dark)).astype("f4")


@pytest.fixture(scope="session")
def survey(flight, tmp_path_factory):
    """A folder with flight.hdr (raw counts), dark.hdr, white.hdr and points.csv."""
    folder = tmp_path_factory.mktemp("survey")
    flight.write(folder / "flight.hdr")
    flight.write_points(folder / "points.csv")
    return folder


@pytest.fixture(scope="session")
def adaptive_model_path(survey):
    """A two-class model of the flight's reflectance, as `train` writes it."""
    from hyperswath_core.labels.points import read_points
    from hyperswath_core.scenes.opening import open_scene
    from hyperswath_train.build import build_model
    from hyperswath_train.recipes import DEFAULT

    scene = open_scene(survey / "flight.hdr", survey / "dark.hdr", survey / "white.hdr")
    model = build_model([scene], read_points(survey / "points.csv", [scene]), DEFAULT)
    save_model(model, survey / "adaptive.hsw")
    return survey / "adaptive.hsw"


@pytest.fixture(scope="session")
def adaptive_model(adaptive_model_path):
    return load_model(adaptive_model_path)


@pytest.fixture(scope="session")
def model_path(adaptive_model, survey):
    """The same model with no adaptation, so that each pixel's score depends on that pixel alone."""
    save_model(replace(adaptive_model, adaptation=None), survey / "model.hsw")
    return survey / "model.hsw"


@pytest.fixture(scope="session")
def model(model_path):
    return load_model(model_path)


@pytest.fixture(scope="session")
def trained(request, flight):
    """`model`, or its like where rasterio is not there to read the survey's map."""
    from support.gpu import train_in_memory

    return request.getfixturevalue("model") if find_spec("rasterio") else train_in_memory(flight)
