"""Scoring a scene file with a model, strip by strip."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from hyperswath_core.model.model import Mode
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.adaptation.drift import drift_of_lines
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.adaptation.record import StateRecord
from hyperswath_runtime.archive.scene_scorer import (
    SceneResults,
    SceneState,
    StripArrays,
    Strips,
    strips_of,
)
from hyperswath_runtime.detections.files import RECORD_FILE
from hyperswath_runtime.detections.results import ScoredLines, write_results

log = logging.getLogger(__name__)


class ModelScorer:
    """The `SceneScorer` for a trained model.

    Its `state` says whether the scene's level (its brightness, which reveals wrong units) has been
    checked, so that the check is made only once. It also holds the scene's drift with no gains.
    """

    def __init__(
        self, scene: Scene, flight: Flight, mode: Mode, rate: float, state: SceneState | None
    ) -> None:
        self.scene, self.flight, self.mode, self.rate = scene, flight, mode, rate
        self.detector = detector = flight.detector
        self.state = state or (
            np.array(detector.check_level(scene.cube)),
            np.array(drift_of_lines(detector, scene.cube)),
        )
        self.records: list[StateRecord] = []  # of the lines that `scored_lines` has yielded

    def score(self, strip: slice) -> StripArrays:
        """Return the strip's scores, and its records as JSON."""
        scores, records, drift = [], [], self.state[1].item()
        for lines, scorer, values in self.flight.periods(strip, self.mode):
            scores.append(values)
            records.append(scorer.record(lines.start, self.mode, self.rate, drift))
        return np.concatenate(scores), np.frombuffer(msgspec.json.encode(records), np.uint8)

    def strips(self) -> Strips:
        """Score the whole scene on this thread."""
        spans = strips_of(self.scene.cube.shape, quick=self.mode == "pixel")
        return ((strip, self.score(strip)) for strip in spans)

    def write(self, strips: Strips, folder: Path) -> SceneResults:
        used, classes = self.detector.student.used, self.detector.classes
        found = write_results(folder, self.scene, used, classes, self.scored_lines(strips))
        write_records(folder, self.records)
        return SceneResults(found, np.array(self.records[-1].thresholds, np.float32))

    def scored_lines(self, strips: Strips) -> Iterator[ScoredLines]:
        """Yield each range of lines that shares its thresholds, and at the end log any warnings."""
        self.records = []
        for strip, (scores, text) in self._level_checked(strips):
            records = msgspec.json.decode(text.data, type=list[StateRecord])
            pieces = np.split(scores, [record.line - strip.start for record in records[1:]])
            for record, piece in zip(records, pieces, strict=True):
                if not (self.records and record.same_as(self.records[-1])):
                    self.records.append(record)
                yield record.line, piece, np.array(record.thresholds, np.float32)
        for warning in dict.fromkeys(text for each in self.records for text in each.warnings):
            log.warning("%s", warning)

    def _level_checked(self, strips: Strips) -> Strips:
        """Pass the strips through, checking the level on the way if that is still to be done.

        If the pixels sampled from the whole scene were all invalid, the check is made on the first
        strip that has valid ones.
        """
        checked = bool(self.state[0])
        for strip, arrays in strips:
            if not checked and len(valid := np.flatnonzero(np.isfinite(arrays[0][..., 0]).any(1))):
                lines = self.scene.cube[strip][valid[:: 1 + len(valid) // 32]]
                checked = self.detector.check_level(lines)
            yield strip, arrays


def write_records(folder: Path, records: Sequence[StateRecord]) -> None:
    (folder / RECORD_FILE).write_bytes(b"".join(map(StateRecord.as_line, records)))
