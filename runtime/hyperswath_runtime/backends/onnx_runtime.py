"""Pixel Mode as NumPy calibration followed by ONNX Runtime."""

from collections.abc import Sequence

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import BATCH_PIXELS, Backend
from hyperswath_runtime.backends.onnx_session import open_session
from hyperswath_runtime.backends.student_graph import student_graph


class OnnxBackend(Backend):
    def __init__(self, student: Student, calibration: Calibration, threads: int) -> None:
        super().__init__(student, calibration, threads)
        graph = student_graph(student, select=False)
        self._session = open_session(graph.SerializeToString(), threads)

    def score(self, parts: Sequence[Array], gains: Array | None = None) -> Array:
        step = max(1, BATCH_PIXELS // parts[0].shape[1])
        return np.concatenate(
            [self._score(part[span], gains) for part in parts for span in spans(len(part), step)]
        )

    def _score(self, lines: Array, gains: Array | None) -> Array:
        values = self.calibration.apply(lines, self.student.used)
        if gains is not None:
            values *= gains
        spectra = np.ascontiguousarray(values).reshape(-1, values.shape[-1])
        scores: Array = self._session.run(None, {"spectra": spectra})[0]
        scores[np.isnan(spectra[:, 0])] = np.nan
        return scores.reshape(*lines.shape[:2], -1)
