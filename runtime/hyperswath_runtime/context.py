"""Context Mode: the teacher's ONNX graph, run over a scene tile by tile."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.errors import BackendError
from hyperswath_core.model import Teacher, Vectors
from hyperswath_core.tiling import spans, windows
from hyperswath_runtime.onnx_session import open_session

TILE_BAGS = 12  # along each side; larger tiles fall out of the cache
# In probability. Hyperedge membership amplifies rounding, so this is looser than the student's.
TOLERANCE = 2e-4


class ContextMode:
    def __init__(self, teacher: Teacher, used: Array, classes: int, threads: int) -> None:
        self.teacher, self.used, self.classes = teacher, used, classes
        self.tile_side = TILE_BAGS * teacher.stride
        # Whole tiles on separate threads scale better than threads inside small operators.
        self._session = open_session(teacher.graph, 1)
        self._pool = ThreadPoolExecutor(threads, "hyperswath-context")

    def prove(self, vectors: Vectors) -> None:
        if (error := vectors.error(self.score_tile(vectors.inputs))) > TOLERANCE:
            raise BackendError(
                f"Context Mode is off by {error:.2g} in probability on the model's test vectors; "
                f"the limit is {TOLERANCE:g}."
            )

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
        self, cube: Array, calibration: Calibration, first: int, scores: Array, tile: tuple[slice, slice]
    ) -> None:
        halo, stride = self.teacher.halo, self.teacher.stride
        height, width, _ = scores[tile].shape
        shape = height + -height % stride + 2 * halo, width + -width % stride + 2 * halo
        corner = np.array([[first + tile[0].start - halo, tile[1].start - halo]])
        values = windows(cube, corner, shape, calibration, self.used)[0]
        scores[tile] = self.score_tile(values)[:height, :width]
