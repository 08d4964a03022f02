"""The models that the service holds, and running Context Mode with them."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import onnx

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model
from hyperswath_core.sensor.bands import Bands
from hyperswath_runtime.detector import Detector
from hyperswath_service.buffer.tile import UNKNOWN_BANDS, Margin, Tile
from hyperswath_service.refusal import Refusal

KEPT = 4  # the number of earlier models that are kept besides the one in use


class ModelStore:
    """The models that the service has, by id.

    Earlier models are kept for detections that still wait for their second look, and in case the
    runtime is switched back to one of them.
    """

    def __init__(self, model: Model, threads: int) -> None:
        self.own = model  # used unless a runtime reports another model
        self._known: dict[str, Model] = {}
        # Requests and second looks have separate detectors, each with its own threads, so that a
        # second look does not wait for a large request.
        self._for_requests = lru_cache(KEPT)(partial(_detector, threads=threads))
        self._for_looks = lru_cache(KEPT)(partial(_detector, threads=1))
        self.add(model)

    def add(self, model: Model) -> None:
        """Check that the model's Context Mode reproduces its test vectors, and then keep it."""
        try:
            if _reads_files(onnx.load_from_string(model.teacher.graph)):
                raise InputError("its graph refers to other files")
            detector = _detector(model, UNKNOWN_BANDS, 1)
            detector.context(model.vectors["pixel"].inputs[None])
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

    def context(self, model: Model, tile: Tile, second_look: bool = False) -> tuple[Array, Array]:
        """Score a tile in Context Mode, and return the scores and the indices of the used bands.

        The scores are (lines, samples, classes), and do not cover the tile's margin.
        """
        detector = (self._for_looks if second_look else self._for_requests)(model, tile.bands)
        detector.check(tile.cube.shape, tile.cube.dtype)
        values, (lines, samples) = tile.calibrated(detector.student.used), tile.inner
        # Check that an upload is in the model's units. The runtime has checked a stream already.
        if tile.calibration is None:
            detector.check_level(values)
        return detector.context(values, lines, samples), detector.student.used


def context_margin(model: Model) -> Margin:
    """Return the margin of neighbouring pixels that the model's Context Mode needs."""
    return Margin(model.teacher.halo, model.teacher.stride)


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
