"""Commands that change the model or a reference while the runtime runs.

Their slow work is done on another thread, so that scoring goes on meanwhile.
"""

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
    stream: Stream | None  # the stream that was running when the command arrived
    outcome: Future[PreparedSetup] | None = None

    def take(self, block: LineBlock) -> int:
        """Use the first lines of the block if the command needs any, and return how many."""
        return 0

    def prepare(self, work: Callable[[], PreparedSetup]) -> None:
        """Start `work` on another thread. Its result arrives in `outcome`."""
        worker = ThreadPoolExecutor(1, "hyperswath-change")
        self.outcome = worker.submit(work)
        worker.shutdown(wait=False)


class ModelChange(PendingChange):
    """Loads a new model, and checks it against the running stream if there is one."""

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
    """Averages the next lines into a dark or white reference, leaving out saturated values."""

    def __init__(
        self, peer: bytes, setup: ScoringSetup, stream: Stream | None, request: wire.Reference
    ) -> None:
        if stream is None:
            raise InputError("A reference is taken from live lines, and no stream is running.")
        super().__init__(peer, setup, stream)
        self._start, self._which, self._lines_needed = stream.start, request.which, request.lines
        calibration = setup.calibration(self._start)
        self._average = ReferenceAverage(self._start.samples, self._start.bands, calibration)

    def take(self, block: LineBlock) -> int:
        lines = block.cube[: self._lines_needed]
        if len(lines):
            self._average.add(lines)
            self._lines_needed -= len(lines)
            if not self._lines_needed:
                self.prepare(self._with_reference)
        return len(lines)

    def _with_reference(self) -> PreparedSetup:
        if self._which == "dark":
            setup = replace(self.setup, dark=self._average.mean)
        else:
            setup = replace(self.setup, white=self._average.mean)
        return setup, setup.detector(self._start)
