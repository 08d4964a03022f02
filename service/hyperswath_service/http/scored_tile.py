"""A tile's scores in each format that a client may ask for: JSON, .npy or PNG."""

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
    thresholds: Array  # (classes,), or (lines, 1, classes)
    used: Array  # the bands that a picture may be made of
    model: str | None = None
    background: range | None = None  # the lines that STIM compared a window with

    @cached_property
    def detections(self) -> Detections:
        """The detections, with lines and samples counted from the tile's first scored pixel."""
        return find_detections(self.scores, self.classes, self.thresholds)

    def summary(self, with_picture: bool) -> schemas.Scored:
        lines, samples = self.tile.lines, self.tile.samples
        listed = self.detections[:MOST_LISTED].moved(lines.start, samples.start)
        pixels, background_lines = self.scores.reshape(-1, len(self.classes)), self.background
        return schemas.Scored(
            line=lines.start,
            lines=len(lines),
            sample=samples.start,
            samples=len(samples),
            model=self.model,
            background=schemas.Lines(line=background_lines.start, lines=len(background_lines))
            if background_lines
            else None,
            classes=list(self.classes),
            thresholds=self.thresholds.reshape(-1, len(self.classes))[0].tolist(),
            highest=as_numbers(np.fmax.reduce(pixels)),
            pixels_invalid=int(np.isnan(pixels[:, 0]).sum()),
            found=len(self.detections),
            detections=schemas.listed(listed),
            picture=base64.b64encode(self.png()).decode() if with_picture else None,
        )

    def png(self) -> bytes:
        """Return the same quicklook picture that the command line writes."""
        tile = self.tile
        scene = Scene(Path(), tile.calibrated(self.used)[tile.inner], tile.bands)
        picture = Quicklook(scene, self.used)
        picture.add(0, self.scores, self.thresholds)
        return picture.png(self.detections)


def as_numbers(values: Array) -> list[float | None]:
    """Return the values as a list for JSON, with None in place of NaN and infinity."""
    return [x if np.isfinite(x) else None for x in values.tolist()]


def as_npy(array: Array) -> bytes:
    np.save(file := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return file.getvalue()
