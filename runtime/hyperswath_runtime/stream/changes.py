"""Commands that change the setup in flight. The slow part runs beside the scoring."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model import Model
from hyperswath_core.model_file import load_model
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.setup import Setup
from hyperswath_runtime.stream.stream import Stream

Outcome = tuple[Setup, Detector]


def load_sent_model(file: Array) -> Model:
    """From the bytes of a model file."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.hsw")).write_bytes(file.data)
        try:
            return load_model(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "The file")) from error


@dataclass
class Change:
    """One command, from its arrival until it takes effect or is refused."""

    peer: bytes
    setup: Setup
    stream: Stream | None  # that it was made for
    outcome: Future[Outcome] | None = None

    def take(self, run: Run) -> int:
        """How many of the run's first lines this uses up."""
        return 0

    def prepare(self, work: Callable[[], Outcome]) -> None:
        worker = ThreadPoolExecutor(1, "hyperswath-change")
        self.outcome = worker.submit(work)
        worker.shutdown(wait=False)


class ModelChange(Change):
    def __init__(self, peer: bytes, setup: Setup, stream: Stream | None, file: Array) -> None:
        super().__init__(peer, setup, stream)
        self.prepare(lambda: self._load(file))

    def _load(self, file: Array) -> Outcome:
        setup = replace(self.setup, model=load_sent_model(file))
        detector = setup.detector(self.stream.start if self.stream else None)
        if self.stream and self.stream.latest is not None:
            detector.check_level(self.stream.latest)
        return setup, detector


class ReferenceChange(Change):
    """Averages the next lines. Saturated values are left out."""

    def __init__(
        self, peer: bytes, setup: Setup, stream: Stream | None, request: wire.Reference
    ) -> None:
        if stream is None:
            raise InputError("A reference is taken from live lines, and no stream is running.")
        super().__init__(peer, setup, stream)
        self._start, self._which, self._wanted = stream.start, request.which, request.lines
        self._total, self._count = np.zeros((2, self._start.samples, self._start.bands))

    def take(self, run: Run) -> int:
        lines = run.cube[: self._wanted]
        if len(lines):
            usable = self.setup.calibration(self._start).usable(lines)
            self._total += lines.sum(0, np.float64, where=usable)
            self._count += usable.sum(0)
            self._wanted -= len(lines)
            if not self._wanted:
                self.prepare(self._average)
        return len(lines)

    def _average(self) -> Outcome:
        mean = self._total / np.where(self._count, self._count, np.nan)
        setup = (
            replace(self.setup, dark=mean)
            if self._which == "dark"
            else replace(self.setup, white=mean)
        )
        return setup, setup.detector(self._start)
