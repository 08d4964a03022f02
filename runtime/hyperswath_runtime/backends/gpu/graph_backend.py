"""The base of the TensorRT and ONNX Runtime back ends, which run `raw_graph` on our buffers."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import BackendError
from hyperswath_core.model.parity import log_odds_error
from hyperswath_runtime.backends.base import BATCH_PIXELS
from hyperswath_runtime.backends.cpu.backend import NumbaBackend
from hyperswath_runtime.backends.gpu.backend import GpuBackend, gain_rows
from hyperswath_runtime.backends.gpu.batches import Piece
from hyperswath_runtime.backends.gpu.driver import Handle
from hyperswath_runtime.backends.gpu.gpu_queue import FLOATS, BatchLayout, BatchScorer, GpuQueue
from hyperswath_runtime.backends.gpu.raw_graph import (
    COUNTS,
    GAIN_INPUTS,
    calibration_inputs,
    raw_graph,
    raw_input,
)

# The largest difference in log-odds that is allowed between the GPU and the CPU. The model's
# test vectors already check rounding; this check catches raw counts that are misread.
FIRST_LINE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Tensor:
    """The address, shape and element type of a buffer that the GPU can reach."""

    address: int
    shape: tuple[int, ...]
    kind: type = np.float32


Runner = Callable[[Mapping[str, Tensor], Mapping[str, Tensor]], None]  # inputs, then outputs


class GraphBackend(GpuBackend):
    replayable = False
    most_threads = 4  # each thread has its own ONNX Runtime session or TensorRT engine

    @abstractmethod
    def runner(self, graph: bytes, largest: tuple[int, ...], stream: Handle) -> Runner:
        """Return a function that runs the graph on `stream`.

        `largest` is the shape of the input `raw` in a full batch.
        """

    def layout(self, dtype: np.dtype[Any], bil: bool) -> BatchLayout:
        # A graph is built for one line width. Without dark and white references each pixel counts
        # as a line of its own, so that one graph serves every width.
        width, limits = self.calibration.samples or 0, self.calibration.limits(dtype)
        stored = COUNTS if np.can_cast(dtype, COUNTS) else FLOATS
        return BatchLayout(stored, bil and width > 0, max(BATCH_PIXELS, width), *limits)

    def scorer(self, layout: BatchLayout, stream: Handle) -> BatchScorer:
        student, width = self.student, self.calibration.samples or 1
        kind, line = raw_input(student, width, layout)
        graph = raw_graph(student, self.calibration, layout)
        run = self.runner(graph, (layout.capacity // width, *line), stream)
        arrays = calibration_inputs(student, self.calibration, layout)
        memory = {name: self.gpu.upload(array) for name, array in arrays.items()}
        row_bytes = gain_rows(student, None)[0].nbytes
        gains = {
            name: Tensor(int(self.gains_memory) + row * row_bytes, student.used.shape)
            for row, name in enumerate(GAIN_INPUTS)
        }

        def score(raw: int, scores: int, lines: int, samples: int) -> None:
            inputs = gains | {n: Tensor(int(at), arrays[n].shape) for n, at in memory.items()}
            inputs["raw"] = Tensor(raw, (lines * samples // width, *line), kind)
            run(inputs, {"raw_score": Tensor(scores, (lines * samples, student.classes))})

        return score

    def first_queue(self, layout: BatchLayout, example: Array) -> GpuQueue:
        """Create the queue, and check that it scores the first line as the CPU does.

        Each layout has its own graph, which the model's test vectors have not been through.
        """
        queue, line = super().first_queue(layout, example), example[:1, : layout.capacity]
        # Not the `onnx` back end, because importing ONNX Runtime can abort on a Jetson.
        expected = NumbaBackend(self.student, self.calibration, 1).score([line], self.gains)
        scores = np.empty_like(expected)
        whole = Piece(0, slice(0, 1), slice(0, line.shape[1]))
        queue.starter([line], [whole], direct=False)([line])
        queue.finish(scores.ravel())
        if (error := log_odds_error(scores, expected)) > FIRST_LINE_TOLERANCE:
            raise BackendError(
                f"The GPU and the CPU differ by {error:.2g} in log-odds on the first line."
            )
        return queue
