"""The interface by which a job scores one scene and writes its results.

A scene is scored in strips: ranges of whole lines, each of which can be scored on its own.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hyperswath_core.arrays import Array, spans
from hyperswath_runtime.detections.record import Detections

# Facts about a whole scene, computed once and passed to whoever scores one of its strips.
SceneState = tuple[Array, ...]
# What scoring a strip gives: float32 (lines, samples, values), and any other arrays that the scorer
# needs to write its results.
StripArrays = tuple[Array, ...]
Strips = Iterable[tuple[slice, StripArrays]]
# Strip sizes in pixels, for quick and slow jobs, and their upper limit. A strip takes some tenths
# of a second to score, and its height is a multiple of TILE_LINES where the limit allows.
QUICK_STRIP_PIXELS, SLOW_STRIP_PIXELS, MOST_PIXELS, TILE_LINES = 1 << 19, 1 << 17, 1 << 22, 240


@dataclass(frozen=True, eq=False)
class SceneResults:
    """The detections in one scene, and the thresholds that its last lines were scored with."""

    detections: Detections
    thresholds: Array
    earlier: bool = False  # True if they come from an earlier run and are still valid


class SceneScorer(Protocol):
    """Carries out a job on one scene."""

    @property
    def state(self) -> SceneState: ...

    def score(self, strip: slice) -> StripArrays:
        """Score a strip, independently of other strips."""

    def write(self, strips: Strips, folder: Path) -> SceneResults: ...


def strips_of(shape: tuple[int, ...], quick: bool) -> list[slice]:
    """Split a scene's lines into strips, which are larger for a `quick` job.

    The split does not depend on the number of threads or workers, so neither do the results.
    """
    tiles = max(
        1, round((QUICK_STRIP_PIXELS if quick else SLOW_STRIP_PIXELS) / (TILE_LINES * shape[1]))
    )
    return list(spans(shape[0], max(1, min(tiles * TILE_LINES, MOST_PIXELS // shape[1]))))
