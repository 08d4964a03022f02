"""Context Mode: the teacher's ONNX graph, run over a scene tile by tile.

The teacher is the network that looks at a pixel's neighbours too. It therefore needs a halo: a
border of extra pixels around each tile, which it reads but does not score.
"""

from itertools import pairwise, product
from typing import Protocol

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import TeacherGraph
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.scenes.windows import windows
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_core.sensor.resampling import Resampling
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.threads import map_on_threads


class TileScorer(Protocol):
    @property
    def halo(self) -> int: ...

    def score_tile(self, tile: Array) -> Array:
        """Score calibrated values, all but the halo. The tile may be overwritten."""


class ContextMode:
    """Scores any rectangle of a cube with the teacher, sharing its tiles among threads."""

    def __init__(
        self, teacher: TeacherGraph, backend: Backend, resampling: Resampling | None = None
    ) -> None:
        self.teacher, self.halo, self.resampling = teacher, teacher.halo, resampling
        self.used, self.classes = backend.student.used, backend.student.classes
        self.tile_side = backend.context_tile_side // teacher.stride * teacher.stride
        self._session = backend.context_session(teacher.graph)
        self._threads = backend.threads

    def check_scores(self, vectors: ModelTestVectors) -> None:
        """Raise an error unless the graph reproduces the scores in the model's test vectors."""
        vectors.verify(self.score_tile(vectors.inputs), "Context Mode")

    def score_tile(self, tile: Array) -> Array:
        """Score one tile of calibrated values and its halo. `TeacherGraph` gives the shapes."""
        scores: Array = self._session.run(None, {"tile": tile})[0]
        return scores

    def score(
        self,
        cube: Array,
        calibration: Calibration,
        lines: slice,
        samples: slice,
        scorer: TileScorer | None = None,
    ) -> Array:
        """Score the given lines and samples of the cube, using the pixels around them too.

        Each tile goes to `scorer`, or by default straight to the teacher.
        """
        tiles = scorer or self
        stride, wanted = self.teacher.stride, (lines, samples)
        # Tiles start at multiples of the stride, so that the teacher's bags (the windows of pixels
        # that it scores together) lie in the same places whichever part is asked for.
        top, left = (span.start - span.start % stride for span in wanted)
        scores = np.empty((lines.stop - top, samples.stop - left, self.classes), np.float32)

        def fill(tile: tuple[slice, slice]) -> None:
            down, across = tile
            place = np.s_[
                down.start - top : down.stop - top, across.start - left : across.stop - left
            ]
            scores[place] = self._read_and_score_tile(tiles, cube, calibration, down, across)

        # A narrow part gets taller tiles, since each tile runs some hundreds of ONNX operators.
        height = self.tile_side * max(1, self.tile_side // (scores.shape[1] + 2 * tiles.halo))
        if lines.start < lines.stop and samples.start < samples.stop:
            rows, columns = (
                _tile_spans(top, lines.stop, height),
                _tile_spans(left, samples.stop, self.tile_side),
            )
            list(map_on_threads(fill, list(product(rows, columns)), self._threads))
        return np.ascontiguousarray(scores[lines.start - top :, samples.start - left :])

    def _read_and_score_tile(
        self, scorer: TileScorer, cube: Array, calibration: Calibration, down: slice, across: slice
    ) -> Array:
        halo, stride = scorer.halo, self.teacher.stride
        corner = np.array([[down.start - halo, across.start - halo]])
        lines, samples = (
            span.stop + -span.stop % stride - span.start + 2 * halo for span in (down, across)
        )
        (values,) = windows(cube, corner, (lines, samples), calibration, self.used)
        height, width = down.stop - down.start, across.stop - across.start
        if np.isnan(values[halo : halo + height, halo : halo + width, 0]).all():
            return np.full((height, width, self.classes), np.nan, np.float32)
        values = self.resampling(values) if self.resampling else values
        return scorer.score_tile(values)[:height, :width]


def _tile_spans(first: int, stop: int, side: int) -> list[slice]:
    """Split a range into slices of length `side`. A short remainder joins the last slice."""
    starts = range(first, max(first + 1, stop - side // 3), side)
    return [slice(*ends) for ends in pairwise([*starts, stop])]
