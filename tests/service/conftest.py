import pytest

from support.service import onboard, serving


@pytest.fixture(scope="session")
def alone(model_path):
    """With no stream."""
    with serving(model_path) as service:
        yield service


@pytest.fixture(scope="session")
def pair(model_path, survey):
    """With a runtime. Tests send their own streams, and leave its settings as they were."""
    with onboard(model_path, survey, buffer_mb=2) as service:
        yield service
