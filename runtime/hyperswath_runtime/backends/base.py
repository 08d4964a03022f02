"""What every Pixel Mode back end does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.onnx_session import open_session

BATCH_PIXELS = 10_000


class Backend(ABC):
    """Calibration, the validity test and the student. Callers have checked the shapes."""

    context_tile_side = 60  # pixels; larger tiles fall out of a CPU's cache

    def __init__(self, student: Student, calibration: Calibration, threads: int) -> None:
        self.student = student
        self.calibration = calibration
        self.threads = threads

    @abstractmethod
    def score(self, parts: Sequence[Array]) -> Array:
        """New float32 (lines, samples, classes) for consecutive runs of lines.

        Each part is (lines, samples, bands), not empty, possibly read-only, of any real type and
        memory order; all share one width and type. They are separate so that the frames of a
        stream need not be joined. Any number of pixels is taken, in bounded working memory, and
        from any thread.
        """

    def score_spectrum(self, spectrum: Array) -> Array:
        """(bands,) to (classes,)."""
        return self.score([spectrum[None, None]]).reshape(-1)

    def context_session(self, graph: bytes) -> Any:
        """The ONNX Runtime session in which Context Mode runs beside this back end."""
        # Whole tiles on separate threads scale better than threads inside small operators.
        return open_session(graph, 1)
