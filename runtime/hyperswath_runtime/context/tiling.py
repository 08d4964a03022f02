"""Running Context Mode over a scene, tile by tile.

The teacher is the model's ONNX graph that looks at a pixel's neighbours too. It therefore needs a
halo: a border of extra pixels around each tile, which it reads but does not score.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Protocol

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import TeacherGraph
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_runtime.backends.base import Backend
from hyperswath_runtime.backends.onnx_session import open_session
from hyperswath_runtime.threads import map_on_threads

SCORES_TILE_SIDE = 100  # pixels, for a teacher that reads only scores
# Returns the calibrated spectra at some lines and samples of blocks of lines, as `Detector.pick`.
Picker = Callable[[Sequence[Array], Array, Array], Array]


class TileScorer(Protocol):
    @property
    def halo(self) -> int: ...

    def score_tile(self, tile: Array) -> Array:
        """Score calibrated values, all but the halo. The tile may be overwritten."""


class ContextMode:
    """Scores any rectangle of a cube with the teacher, sharing its tiles among threads."""

    def __init__(self, teacher: TeacherGraph, backend: Backend) -> None:
        self.teacher, self.halo, self.classes = teacher, teacher.halo, backend.student.classes
        self.tile_side = (
            (SCORES_TILE_SIDE if teacher.reads == "scores" else backend.context_tile_side)
            // teacher.stride
            * teacher.stride
        )
        # A teacher that reads only scores has too little to do for a GPU to help.
        on_cpu = teacher.reads == "scores"
        self._session = (
            open_session(teacher.graph, 1) if on_cpu else backend.context_session(teacher.graph)
        )
        self._threads = backend.threads

    def check_scores(self, vectors: ModelTestVectors) -> None:
        """Raise an error unless the graph reproduces the scores in the model's test vectors."""
        vectors.verify(self.score_tile(vectors.inputs), "Context Mode")

    def score_tile(self, tile: Array) -> Array:
        """Run the teacher on one tile and its halo. `TeacherGraph` gives the shapes."""
        scores: Array = self._session.run(None, {"tile": tile})[0]
        return scores

    def score(
        self,
        cube: Array,
        pick: Picker,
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
            scores[place] = self._read_and_score_tile(tiles, cube, pick, down, across)

        # A narrow part gets taller tiles, since each tile has a fixed cost.
        height = self.tile_side * max(1, self.tile_side // (scores.shape[1] + 2 * tiles.halo))
        if lines.start < lines.stop and samples.start < samples.stop:
            rows, columns = (
                _tile_spans(top, lines.stop, height),
                _tile_spans(left, samples.stop, self.tile_side),
            )
            list(map_on_threads(fill, list(product(rows, columns)), self._threads))
        return np.ascontiguousarray(scores[lines.start - top :, samples.start - left :])

    def _read_and_score_tile(
        self, scorer: TileScorer, cube: Array, pick: Picker, down: slice, across: slice
    ) -> Array:
        halo, stride = scorer.halo, self.teacher.stride
        lines, samples = (
            np.arange(span.start - halo, span.stop + -span.stop % stride + halo)
            for span in (down, across)
        )
        values = _window(cube, pick, lines, samples)
        height, width = down.stop - down.start, across.stop - across.start
        if np.isnan(values[halo : halo + height, halo : halo + width, 0]).all():
            return np.full((height, width, self.classes), np.nan, np.float32)
        return scorer.score_tile(values)[:height, :width]


def _window(cube: Array, pick: Picker, lines: Array, samples: Array) -> Array:
    """Return the calibrated pixels at these lines and samples, with NaN outside the cube."""
    down, across = lines.clip(0, len(cube) - 1), samples.clip(0, cube.shape[1] - 1)
    part, rows = cube[down[0] : down[-1] + 1], down - down[0]
    values = pick([part], rows.repeat(len(across)), np.tile(across, len(down)))
    values = values.reshape(len(lines), len(samples), -1)
    values[down != lines] = values[:, across != samples] = np.nan
    return values


def _tile_spans(first: int, stop: int, side: int) -> list[slice]:
    """Split a range into slices of length `side`. A short remainder joins the last slice."""
    starts = range(first, max(first + 1, stop - side // 3), side)
    return [slice(*ends) for ends in pairwise([*starts, stop])]
