"""The models that the service holds, and running Context Mode with them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import onnx

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model, TeacherGraph
from hyperswath_core.sensor.bands import Bands
from hyperswath_runtime.adaptation.fitting import adapter_of
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.adaptation.scorer import AdaptedScorer, FrozenScorer
from hyperswath_runtime.context.scored_tiles import context_halo
from hyperswath_runtime.detector import Detector
from hyperswath_service.buffer.tile import UNKNOWN_BANDS, Margin, Tile
from hyperswath_service.refusal import Refusal

KEPT = 4  # the number of earlier models that are kept besides the one in use
SCORERS_KEPT = 8


@dataclass(frozen=True, eq=False)
class ContextScores:
    scores: Array  # (lines, samples, classes), without the tile's margin
    thresholds: Array  # (lines, 1, classes)
    used: Array  # the indices of the bands that were scored


class ModelStore:
    """The models that the service has, by id.

    Earlier models are kept for detections that still wait for their second look, and in case the
    runtime is switched back to one of them. `frozen` turns off adaptation to uploaded tiles.
    """

    def __init__(self, model: Model, threads: int, frozen: bool = False) -> None:
        self._frozen = frozen
        self.own = model  # used unless a runtime reports another model
        self._known: dict[str, Model] = {}
        # Requests and second looks have separate detectors, each with its own threads, so that a
        # second look does not wait for a large request.
        self._for_requests = lru_cache(KEPT)(partial(_detector, threads=threads))
        self._for_looks = lru_cache(KEPT)(partial(_detector, threads=1))
        self._adapted_scorer = lru_cache(SCORERS_KEPT)(AdaptedScorer)
        self.add(model)

    def add(self, model: Model) -> None:
        """Check that the model's Context Mode reproduces its test vectors, and then keep it."""
        try:
            if any(_reads_files(onnx.load_from_string(each.graph)) for each in _teachers(model)):
                raise InputError("its graph refers to other files")
            detector = _detector(model, UNKNOWN_BANDS, 1)
            detector.context(line := model.vectors["pixel"].inputs[None])
            if model.adaptation and (state := adapter_of(model).trial_state):
                AdaptedScorer(detector, state).context(line, slice(0, 1), slice(0, line.shape[1]))
        except Exception as error:  # ONNX and ONNX Runtime errors share no narrower base class
            raise InputError(f"The model's Context Mode cannot run: {error!s:.300}") from error
        others = [item for item in self._known.items() if item[0] != model.id][-KEPT:]
        self._known = {self.own.id: self.own, **dict(others), model.id: model}

    def has(self, id: str) -> bool:
        return id in self._known

    def get(self, id: str) -> Model:
        if not (model := self._known.get(id)):
            raise Refusal(
                "model_differs",
                f"The runtime scores with the model {id} and the service has {self.own.id}. "
                "Send the runtime's model file to PUT /v1/model.",
            )
        return model

    def context(
        self, model: Model, tile: Tile, rate: float, second_look: bool = False
    ) -> ContextScores:
        """Score a tile in Context Mode, and give its thresholds for a false-alarm rate."""
        detector = (self._for_looks if second_look else self._for_requests)(model, tile.bands)
        detector.check(tile.cube.shape, tile.cube.dtype)
        values, (_, samples) = tile.calibrated(detector.student.used), tile.inner
        # Check that an upload is in the model's units. The runtime has checked a stream already.
        if tile.calibration is None:
            detector.check_level(values)
        scores, thresholds = [], []
        for lines, scorer in self._scorers(detector, tile, values):
            scores.append(scorer.context(values, lines, samples))
            thresholds.append(np.tile(scorer.thresholds("context", rate), (len(scores[-1]), 1, 1)))
        return ContextScores(
            np.concatenate(scores), np.concatenate(thresholds), detector.student.used
        )

    def _scorers(
        self, detector: Detector, tile: Tile, values: Array
    ) -> Iterable[tuple[slice, FrozenScorer]]:
        """Split the tile's inner lines by the scorer that they get.

        A stream's lines get the state that the runtime scored them with. An upload is adapted to as
        a scene of its own, and so are lines whose state belongs to another model.
        """
        if tile.states is None:
            return Flight(detector, values, self._frozen).scorers(tile.inner[0])
        scorers, top = [], tile.corner[0]
        for lines, period in tile.states.covering(tile.lines):
            span = slice(lines.start - top, lines.stop - top)
            if not (period.state and period.record):
                scorers.append((span, FrozenScorer(detector)))
            elif period.record.model == detector.model.id:
                scorers.append((span, self._adapted_scorer(detector, period.state)))
            else:
                scorers.extend(Flight(detector, values).scorers(span))
        return scorers


def context_margin(model: Model) -> Margin:
    """Return the margin of neighbouring pixels that the model's Context Mode needs."""
    return Margin(max(context_halo(model, x) for x in _teachers(model)), model.teacher.stride)


def _teachers(model: Model) -> list[TeacherGraph]:
    return [model.teacher, *([model.adaptation.teacher] if model.adaptation else [])]


def _detector(model: Model, bands: Bands, threads: int) -> Detector:
    # Pixel Mode never runs here. The ONNX back end starts at once, and leaves any GPU to the
    # runtime.
    return Detector(model, None, "onnx", threads, bands)


def _reads_files(part: Any) -> bool:
    """Return whether any tensor in this part of an ONNX model refers to an external file."""
    if isinstance(part, onnx.TensorProto):
        return part.data_location == onnx.TensorProto.EXTERNAL
    return any(map(_reads_files, _child_messages(part)))


def _child_messages(message: Any) -> Iterator[Any]:
    for field, value in message.ListFields():
        if field.message_type:
            yield from [value] if hasattr(value, "ListFields") else value
