"""The current `ScoringSetup`, and the only way to replace it while the runtime runs."""

from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.engine.publisher import Publisher
from hyperswath_runtime.stream.engine.setup import ScoringSetup
from hyperswath_runtime.stream.engine.stream import Stream


class LiveSetup:
    def __init__(self, first: ScoringSetup, publisher: Publisher) -> None:
        self._current, self._publisher = first, publisher

    @property
    def current(self) -> ScoringSetup:
        return self._current

    def adopt(self, setup: ScoringSetup, stream: Stream | None, detector: Detector | None) -> None:
        """Switch to `setup` and tell the subscribers, or raise InputError and change nothing.

        If a `stream` is running, it continues with `detector`.
        """
        setup.check_rate()
        if stream and detector:
            stream.switch(setup, detector)
        self._current = setup
        change = {"type": "changed", "model": setup.model.id, "classes": setup.model.classes}
        self._publisher.send(
            "events", change | {"thresholds": (stream or setup).thresholds.tolist()}
        )
