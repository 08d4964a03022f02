"""A folder of results, filled as scores arrive from a file or a stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.envi_writer import envi_list, envi_writer
from hyperswath_core.files import atomic_files
from hyperswath_core.geo import Grid
from hyperswath_runtime.detection_files import write_detections
from hyperswath_runtime.objects import NO_DETECTIONS, ObjectJoiner

# An earlier run's would pass for this one's. GDAL caches statistics in the last.
RESULT_FILES = ("scores.hdr", "detections.geojson", "quicklook.png", "scores.img.aux.xml")


@dataclass
class Results:
    folder: Path  # files written here take their places along with the scores
    append: Callable[[Array], None]
    joiner: ObjectJoiner
    found: list[Array] = field(default_factory=lambda: [NO_DETECTIONS])

    def add(self, first_line: int, scores: Array) -> None:
        self.append(scores)
        if len(ended := self.joiner.add(first_line, scores)):
            self.found.append(ended)

    def finish(self) -> Array:
        """End the detections that touch the last line, and give them all."""
        self.found = [np.concatenate([*self.found, self.joiner.close()])]
        return self.found[0]

    @property
    def detections(self) -> Array:
        return np.concatenate(self.found)


@contextmanager
def write_results(
    folder: Path, classes: Sequence[str], thresholds: Array, grid: Grid | None
) -> Iterator[Results]:
    """Scores and detections take their places in `folder` together, when the block succeeds."""
    fields = {"band names": envi_list(classes), **(grid.envi_fields if grid else {})}
    with (
        atomic_files(folder, RESULT_FILES) as scratch,
        envi_writer(scratch / "scores.hdr", "bip", fields) as append,
    ):
        results = Results(scratch, append, ObjectJoiner(thresholds))
        yield results
        write_detections(scratch, results.finish(), classes, grid)
