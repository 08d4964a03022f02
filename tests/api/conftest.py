import pytest

import hyperswath


@pytest.fixture(scope="session")
def references(survey):
    return {"dark": survey / "dark.hdr", "white": str(survey / "white.hdr")}


@pytest.fixture(scope="session")
def scene(survey, references):
    return hyperswath.open_scene(str(survey / "flight.hdr"), **references)


@pytest.fixture(scope="session")
def result(adaptive_model, scene):
    return hyperswath.detect(adaptive_model, scene)
