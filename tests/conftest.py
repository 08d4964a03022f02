import pytest
from hypothesis import settings

from hyperswath_bench.flight import simulate_flight
from hyperswath_core.model_file import load_model, save_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def flight():
    return simulate_flight(120, 83, bands=40, seed=1)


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
def model_path(survey):
    """A two-class model of the flight's reflectance."""
    from hyperswath_core.open_scene import open_scene
    from hyperswath_core.points import read_points
    from hyperswath_export.build import build_model
    from hyperswath_train.recipes import DEFAULT

    scene = open_scene(survey / "flight.hdr", survey / "dark.hdr", survey / "white.hdr")
    model = build_model([scene], read_points(survey / "points.csv"), DEFAULT)
    save_model(model, survey / "model.hsw")
    return survey / "model.hsw"


@pytest.fixture(scope="session")
def model(model_path):
    return load_model(model_path)
