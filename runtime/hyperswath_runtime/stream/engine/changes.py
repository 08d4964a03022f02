"""Commands that change the setup in flight. The slow part runs beside the scoring."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model_file import model_from_bytes
from hyperswath_core.scenes.references import ReferenceAverage
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.engine.setup import ScoringSetup
from hyperswath_runtime.stream.engine.stream import Stream
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock

PreparedSetup = tuple[ScoringSetup, Detector]


@dataclass
class PendingChange:
    """One command, from its arrival until it takes effect or is refused."""

    peer: bytes
    setup: ScoringSetup
    stream: Stream | None  # that it was made for
    outcome: Future[PreparedSetup] | None = None

    def take(self, block: LineBlock) -> int:
        """How many of the block's first lines this uses up."""
        return 0

    def prepare(self, work: Callable[[], PreparedSetup]) -> None:
        worker = ThreadPoolExecutor(1, "hyperswath-change")
        self.outcome = worker.submit(work)
        worker.shutdown(wait=False)


class ModelChange(PendingChange):
    def __init__(
        self, peer: bytes, setup: ScoringSetup, stream: Stream | None, file: Array
    ) -> None:
        super().__init__(peer, setup, stream)
        self.prepare(lambda: self._load(file))

    def _load(self, file: Array) -> PreparedSetup:
        setup = replace(self.setup, model=model_from_bytes(file.data))
        detector = setup.detector(self.stream.start if self.stream else None)
        if self.stream and self.stream.latest is not None:
            detector.check_level(self.stream.latest)
        return setup, detector


class ReferenceChange(PendingChange):
    """Averages the next lines. Saturated values are left out."""

    def __init__(
        self, peer: bytes, setup: ScoringSetup, stream: Stream | None, request: wire.Reference
    ) -> None:
        if stream is None:
            raise InputError("A reference is taken from live lines, and no stream is running.")
        super().__init__(peer, setup, stream)
        self._start, self._which, self._wanted = stream.start, request.which, request.lines
        calibration = setup.calibration(self._start)
        self._average = ReferenceAverage(self._start.samples, self._start.bands, calibration)

    def take(self, block: LineBlock) -> int:
        lines = block.cube[: self._wanted]
        if len(lines):
            self._average.add(lines)
            self._wanted -= len(lines)
            if not self._wanted:
                self.prepare(self._with_reference)
        return len(lines)

    def _with_reference(self) -> PreparedSetup:
        if self._which == "dark":
            setup = replace(self.setup, dark=self._average.mean)
        else:
            setup = replace(self.setup, white=self._average.mean)
        return setup, setup.detector(self._start)
