from contextlib import ExitStack

import pytest

from hyperswath import Detector, Sender, Subscriber
from support.stream import collect, running


@pytest.fixture
def stack():
    with ExitStack() as entered:
        yield entered


@pytest.fixture
def references(survey):
    return "--dark", survey / "dark.hdr", "--white", survey / "white.hdr"


@pytest.fixture
def run(stack, model_path, references):
    """Starts a runtime for the flight's raw counts."""
    return lambda *options, **ends: stack.enter_context(
        running(model_path, *references, *options, **ends)
    )


@pytest.fixture
def camera(stack, flight):
    def connect(endpoint, **options):
        sender = Sender(endpoint, *flight.counts.shape[1:], **options)
        stack.callback(sender.__exit__, RuntimeError)
        return sender

    return connect


@pytest.fixture
def listen(stack):
    def subscribe(runtime, *topics, **options):
        subscriber = stack.enter_context(
            Subscriber(runtime.output, [*topics, "events", "status"], **options)
        )
        collect(subscriber, "status")
        return subscriber

    return subscribe


@pytest.fixture(scope="session")
def scores(model_path, flight):
    return Detector.load(model_path, dark=flight.dark, white=flight.white).score(flight.counts)
