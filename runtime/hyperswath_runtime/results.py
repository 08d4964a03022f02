"""A folder of results, filled as scores arrive from a file or a stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.envi_writer import envi_list, envi_writer
from hyperswath_core.geo import MapGrid
from hyperswath_runtime.detection_files import write_detections
from hyperswath_runtime.objects import NO_DETECTIONS, ObjectJoiner


@dataclass
class Results:
    append: Callable[[Array], None]
    joiner: ObjectJoiner
    found: list[Array] = field(default_factory=lambda: [NO_DETECTIONS])

    def add(self, first_line: int, scores: Array) -> None:
        self.append(scores)
        if len(ended := self.joiner.add(first_line, scores)):
            self.found.append(ended)

    @property
    def detections(self) -> Array:
        return np.concatenate(self.found)


@contextmanager
def write_results(
    folder: Path, classes: Sequence[str], thresholds: Array, grid: MapGrid | None
) -> Iterator[Results]:
    """Scores and detections take their places in `folder` when the block succeeds."""
    fields = {"band names": envi_list(classes), **(grid.envi_fields if grid else {})}
    with envi_writer(folder / "scores.hdr", "bip", fields) as append:
        results = Results(append, ObjectJoiner(thresholds))
        yield results
        results.found.append(results.joiner.close())
        write_detections(folder, results.detections, classes, grid)
