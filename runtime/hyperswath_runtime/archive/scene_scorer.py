"""What a job does with one scene: score it in strips, and write their results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hyperswath_core.arrays import Array, spans
from hyperswath_runtime.detections.record import Detections
from hyperswath_runtime.detections.results import Strips

SceneState = tuple[Array, ...]  # what all of a scene's strips need to know about the whole of it
# A strip takes some tenths of a second, and is whole tiles high where its size allows.
QUICK_PIXELS, SLOW_PIXELS, MOST_PIXELS, TILE_LINES = 1 << 19, 1 << 17, 1 << 22, 240


@dataclass(frozen=True, eq=False)
class SceneResults:
    detections: Detections
    thresholds: Array
    earlier: bool = False  # by an earlier run, whose results still stand


class SceneScorer(Protocol):
    """A job on one scene."""

    @property
    def state(self) -> SceneState: ...

    def score(self, strip: slice) -> Array:
        """Float32 (lines, samples, values), which depend on no other strip's."""

    def write(self, strips: Strips, folder: Path) -> SceneResults: ...


def strips_of(shape: tuple[int, ...], quick: bool) -> list[slice]:
    """They depend on the shape alone, so that results do not depend on who works on them."""
    tiles = max(1, round((QUICK_PIXELS if quick else SLOW_PIXELS) / (TILE_LINES * shape[1])))
    return list(spans(shape[0], max(1, min(tiles * TILE_LINES, MOST_PIXELS // shape[1]))))
