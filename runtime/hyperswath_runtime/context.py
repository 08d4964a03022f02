"""Context Mode: the teacher's ONNX graph, run over a scene tile by tile."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.model import Teacher, Vectors
from hyperswath_core.resampling import Resampling
from hyperswath_core.tiling import spans, windows
from hyperswath_runtime.backends.base import Backend


class ContextMode:
    def __init__(
        self, teacher: Teacher, backend: Backend, resampling: Resampling | None = None
    ) -> None:
        self.teacher, self.resampling = teacher, resampling
        self.used, self.classes = backend.student.used, backend.student.classes
        self.tile_side = backend.context_tile_side // teacher.stride * teacher.stride
        self._session = backend.context_session(teacher.graph)
        self._pool = ThreadPoolExecutor(backend.threads, "hyperswath-context")

    def prove(self, vectors: Vectors) -> None:
        vectors.verify(self.score_tile(vectors.inputs), "Context Mode")

    def score_tile(self, tile: Array) -> Array:
        """Calibrated values with their halo to scores, as `Teacher` describes."""
        scores: Array = self._session.run(None, {"tile": tile})[0]
        return scores

    def score(self, cube: Array, calibration: Calibration, lines: slice) -> Array:
        """Those lines of the cube's scores, using the lines around them."""
        first = lines.start - lines.start % self.teacher.stride  # bags lie on the scene's grid
        scores = np.empty((lines.stop - first, cube.shape[1], self.classes), np.float32)
        rows, columns = (list(spans(size, self.tile_side)) for size in scores.shape[:2])
        tiles = [(down, across) for down in rows for across in columns]
        list(self._pool.map(partial(self._fill, cube, calibration, first, scores), tiles))
        return scores[lines.start - first :]

    def _fill(
        self,
        cube: Array,
        calibration: Calibration,
        first: int,
        scores: Array,
        tile: tuple[slice, slice],
    ) -> None:
        halo, stride = self.teacher.halo, self.teacher.stride
        height, width, _ = scores[tile].shape
        shape = height + -height % stride + 2 * halo, width + -width % stride + 2 * halo
        corner = np.array([[first + tile[0].start - halo, tile[1].start - halo]])
        values = windows(cube, corner, shape, calibration, self.used)[0]
        values = self.resampling(values) if self.resampling else values
        scores[tile] = self.score_tile(values)[:height, :width]
