"""A tile's scores in each form that a client may ask for."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.detections.joiner import find_detections
from hyperswath_runtime.detections.quicklook import Quicklook
from hyperswath_runtime.detections.record import Detections
from hyperswath_service.buffer.tile import Tile
from hyperswath_service.http import schemas

MOST_LISTED = 10_000


@dataclass(frozen=True, eq=False)
class ScoredTile:
    tile: Tile
    scores: Array  # (lines, samples, classes)
    classes: tuple[str, ...]
    thresholds: Array
    used: Array  # the bands that a picture may be made of
    model: str | None = None
    background: range | None = None

    @cached_property
    def detections(self) -> Detections:
        """Counted from the tile's corner."""
        return find_detections(self.scores, self.classes, self.thresholds)

    def summary(self, with_picture: bool) -> schemas.Scored:
        lines, samples = self.tile.lines, self.tile.samples
        listed = self.detections[:MOST_LISTED].moved(lines.start, samples.start)
        pixels, behind = self.scores.reshape(-1, len(self.classes)), self.background
        return schemas.Scored(
            line=lines.start,
            lines=len(lines),
            sample=samples.start,
            samples=len(samples),
            model=self.model,
            background=schemas.Lines(line=behind.start, lines=len(behind)) if behind else None,
            classes=list(self.classes),
            thresholds=self.thresholds.tolist(),
            highest=as_numbers(np.fmax.reduce(pixels)),
            pixels_invalid=int(np.isnan(pixels[:, 0]).sum()),
            found=len(self.detections),
            detections=schemas.listed(listed),
            picture=base64.b64encode(self.png()).decode() if with_picture else None,
        )

    def png(self) -> bytes:
        """The command line's quicklook."""
        tile = self.tile
        scene = Scene(Path(), tile.calibrated(self.used)[tile.inner], tile.bands)
        picture = Quicklook(scene, self.used, self.thresholds)
        picture.add(0, self.scores)
        return picture.png(self.detections)


def as_numbers(values: Array) -> list[float | None]:
    """JSON has no NaN."""
    return [x if np.isfinite(x) else None for x in values.tolist()]


def as_npy(array: Array) -> bytes:
    np.save(file := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return file.getvalue()
