"""The interface that every Pixel Mode back end implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.onnx_session import open_session

BATCH_PIXELS = 10_000


def input_affine(student: Student, calibration: Calibration) -> tuple[Array, Array]:
    """Return the `gain, offset` that turn raw values into the student's centred inputs.

    Each is (samples or 1, used bands), as from `Calibration.affine`.
    """
    gain, offset = calibration.affine(student.used)
    return gain, offset - student.mean


class Backend(ABC):
    """A back end calibrates raw pixels, tests their validity and scores them with the student.

    The student is the small per-pixel network. Callers must check the shapes of the input first.
    """

    context_tile_side = 60  # pixels; larger tiles fall out of a CPU's cache

    def __init__(self, student: Student, calibration: Calibration, threads: int) -> None:
        self.student = student
        self.calibration = calibration
        self.threads = threads

    @abstractmethod
    def score(self, parts: Sequence[Array], gains: Array | None = None) -> Array:
        """Score consecutive blocks of lines, and return a new float32 (lines, samples, classes).

        Each part is (lines, samples, bands), not empty, possibly read-only, and of any real type
        and memory order. All parts share one width and type. They are separate so that the frames
        of a stream need not be joined. A back end must accept any number of pixels in bounded
        working memory, and calls from any thread.

        `gains` is (used bands,), and multiplies the calibrated values. A caller passes the same
        array for as long as the gains hold, so that a back end can keep what it made of them.
        """

    def score_spectrum(self, spectrum: Array) -> Array:
        """Return the (classes,) scores of one (bands,) spectrum."""
        return self.score([spectrum[None, None]]).reshape(-1)

    def context_session(self, graph: bytes) -> Any:
        """Open the ONNX Runtime session that Context Mode uses when this back end is chosen."""
        # Whole tiles on separate threads scale better than threads inside small operators.
        return open_session(graph, 1)
