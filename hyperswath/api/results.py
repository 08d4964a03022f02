"""The result of `detect` or `stim` on one scene, held in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hyperswath.api import notebook
from hyperswath.api.arguments import FileName, as_path, user_errors
from hyperswath.api.detections import DetectionList
from hyperswath_core.arrays import Array
from hyperswath_core.files import atomic_files
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.adaptation.record import StateRecord
from hyperswath_runtime.archive.jobs import StimJob
from hyperswath_runtime.archive.merged_list import move_merged_aside
from hyperswath_runtime.archive.model_scorer import write_records
from hyperswath_runtime.archive.run import check_holds_no_recording
from hyperswath_runtime.archive.steps import OLD_RESULT_FILES
from hyperswath_runtime.archive.stim_scorer import write_descriptors
from hyperswath_runtime.detections.quicklook import Quicklook
from hyperswath_runtime.detections.results import ScoredLines, find_detections, write_results

if TYPE_CHECKING:
    import geopandas
    import pandas


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A scene's scores and detections. Its `len` is the number of detections."""

    scene: Scene
    classes: tuple[str, ...]
    used: Array  # the indices of the bands that were scored
    scores: Array  # float32 (lines, samples, classes), with NaN at invalid pixels
    thresholds: Array  # (lines, 1, classes), so `scores > thresholds` marks the detections
    detections: DetectionList
    strips: Sequence[ScoredLines]  # views of the scores, by lines that share their thresholds
    records: Sequence[StateRecord] = ()  # from `detect`: the rows of adaptation.jsonl
    descriptors: Array | None = None  # from `stim`, if asked for: (lines, samples, 3)
    descriptor_names: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, scene: Scene, classes: tuple[str, ...], used: Array, scored: Iterable[ScoredLines]
    ) -> "Result":
        """Collect all the scene's lines as they are scored, and find the detections."""
        lines, samples, _ = scene.cube.shape
        scores, thresholds = (np.empty((lines, n, len(classes)), np.float32) for n in (samples, 1))
        strips = []
        for line, values, in_use in scored:
            span = slice(line, line + len(values))
            scores[span], thresholds[span] = values, in_use
            strips.append((line, scores[span], in_use))
        found = find_detections(scene, classes, strips).rounded()
        detections = DetectionList(found.rows, classes, found.on_earth)
        return cls(scene, classes, used, scores, thresholds, detections, strips)

    def __len__(self) -> int:
        return len(self.detections)

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the detections as a table, with the columns of `detections.csv`."""
        return self.detections.to_pandas()

    def to_geopandas(self) -> "geopandas.GeoDataFrame":
        """Return the detections as a table of points, in WGS 84 degrees."""
        return self.detections.to_geopandas()

    @user_errors()
    def save(self, folder: FileName) -> None:
        """Write the files that the command writes into its `-o` folder."""
        path = as_path("folder", folder)
        check_holds_no_recording(path)
        move_merged_aside(path)
        replaced = OLD_RESULT_FILES + (() if self.records else StimJob.replaces)
        with atomic_files(path, replaced) as scratch:
            write_results(scratch, self.scene, self.used, self.classes, self.strips)
            if self.records:
                write_records(scratch, self.records)
            if self.descriptors is not None:
                write_descriptors(scratch, self.scene, self.descriptor_names, self.descriptors)

    def __repr__(self) -> str:
        return f"<Result for {self.scene.path}, with {self.detections.summary()}>"

    def _repr_html_(self) -> str:
        quicklook = Quicklook(self.scene, self.used)
        for strip in self.strips:
            quicklook.add(*strip)
        picture = notebook.picture(quicklook.png(self.detections), "The scene and its scores")
        return notebook.paragraph(str(self.scene.path)) + picture + self.detections._repr_html_()
