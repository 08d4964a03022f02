"""A tile's scores in each form that a client may ask for."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scene import Scene
from hyperswath_runtime.objects import ObjectJoiner
from hyperswath_runtime.quicklook import Quicklook
from hyperswath_runtime.stream.reporter import NAMES
from hyperswath_service import schemas
from hyperswath_service.tile import Tile

MOST_LISTED = 10_000


@dataclass(frozen=True, eq=False)
class Result:
    tile: Tile
    scores: Array  # (lines, samples, classes)
    classes: tuple[str, ...]
    thresholds: Array
    used: Array  # the bands that a picture may be made of
    model: str | None = None
    background: range | None = None

    @cached_property
    def detections(self) -> Array:
        """Counted from the tile's corner."""
        joiner = ObjectJoiner(self.thresholds)
        return np.concatenate([joiner.add(0, self.scores), joiner.close()])

    def summary(self, with_picture: bool) -> schemas.Scored:
        found, lines, samples = self.detections.copy(), self.tile.lines, self.tile.samples
        for prefix in ("", "first_", "last_"):
            found[f"{prefix}line"] += lines.start
            found[f"{prefix}sample"] += samples.start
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
            found=len(found),
            detections=[schemas.Found(**row) for row in as_rows(found, self.classes, MOST_LISTED)],
            picture=base64.b64encode(self.png()).decode() if with_picture else None,
        )

    def png(self) -> bytes:
        """The command line's quicklook."""
        tile = self.tile
        scene = Scene(Path(), tile.calibrated(self.used)[tile.inner], tile.bands)
        picture = Quicklook(scene, self.used, self.thresholds)
        picture.add(0, self.scores)
        return picture.png(self.detections)


def as_rows(found: Array, classes: tuple[str, ...], most: int) -> list[dict[str, Any]]:
    """The highest detections first."""
    best = found[np.argsort(-found["peak"], kind="stable")[:most]]
    rows = [dict(zip(NAMES, values, strict=True)) for values in best.tolist()]
    return [row | {"class": classes[row["class"]]} for row in rows]


def as_numbers(values: Array) -> list[float | None]:
    """JSON has no NaN."""
    return [x if np.isfinite(x) else None for x in values.tolist()]


def as_npy(array: Array) -> bytes:
    np.save(file := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return file.getvalue()
