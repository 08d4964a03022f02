"""Counts the false alarms that the service's second look removes, and the targets that it loses.

The second look scores each Pixel Mode detection again in Context Mode, and may reject it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model
from hyperswath_core.model.model_file import load_model
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.table import Table
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.detections.joiner import find_detections
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.detection_log import LogEntry
from hyperswath_service.analysis.models import ModelStore
from hyperswath_service.analysis.second_look import look_again
from hyperswath_service.buffer.states import Period
from hyperswath_service.buffer.stream_buffer import SLOT_BYTES, StreamBuffer

RATES = (1e-5, 1e-4, 1e-3, 1e-2)


def second_look(folders: Sequence[Path], progress: Progress) -> list[Table]:
    """Return a table of counts for each false-alarm rate, with a row for each folder.

    Each folder holds model.hsw, test.hdr and truth.npy. In truth.npy, a pixel is 0 for background,
    the number of its target, or -1 if it is unsure.
    """
    tallies: dict[float, dict[str, Counter[str]]] = {rate: {} for rate in RATES}
    for done, folder in enumerate(folders, 1):
        model, scene = load_model(folder / "model.hsw"), open_scene(folder / "test.hdr")
        truth = np.load(folder / "truth.npy")
        if truth.shape != scene.cube.shape[:2]:
            raise InputError(f"In {folder}, truth.npy and test.hdr differ in size.")
        for rate, tally in tallies.items():
            tally[str(folder)] = count_outcomes(model, scene, truth, rate)
        progress(done, len(folders))
    tables = []
    for rate, tally in tallies.items():
        rows = list(tally.values())
        tally["all"] = Counter({name: sum(row[name] for row in rows) for name in rows[0]})
        title = f"The second look, at a false-alarm rate of {rate:g}"
        tables.append(Table(title, [{"scene": name, **row} for name, row in tally.items()]))
    return tables


def count_outcomes(model: Model, scene: Scene, truth: Array, rate: float) -> Counter[str]:
    """Run the second look on a scene's detections, and count the outcomes against the truth.

    For comparison, the last count is the targets that would be lost by simply raising the threshold
    until it removed as many false alarms.
    """
    flight = Flight(Detector(model, scene.calibration, bands=scene.bands), scene.cube)
    scores, thresholds = flight.score("pixel", rate)
    margins = scores - thresholds  # thresholds change along a flight, so peaks are taken over them
    found = replace(
        find_detections(margins, model.classes, np.zeros(len(model.classes))), model=model.id
    )
    flagged = np.moveaxis(margins > 0, -1, 0)
    patches = [ndimage.label(plane, np.ones((3, 3)))[0] for plane in flagged]
    buffer, models = _buffered(scene, len(model.classes)), ModelStore(model, 1)
    for lines, scorer in flight.scorers(slice(0, len(scores))):
        record = scorer.record(lines.start, "pixel", rate)
        buffer.add_period(Period(lines.start, record, scorer.state))

    best: dict[int, float] = {}  # the peak score of each target's strongest detection
    kept_targets: set[int] = set()
    false_alarm_peaks, removed = [], 0
    for detection in found:
        entry = look_again(LogEntry(0, "", 0, detection, "pending"), buffer, models, rate)
        rejected = bool(entry and entry.verdict == "rejected")
        plane = patches[model.classes.index(detection.label)]
        truth_under = truth[plane == plane[detection.line, detection.sample]]
        for target in np.unique(truth_under[truth_under > 0]).tolist():
            best.setdefault(target, detection.peak)
            kept_targets.update(() if rejected else [target])
        if truth_under.max() == 0:
            false_alarm_peaks.append(detection.peak)
            removed += rejected
    raised_threshold = false_alarm_peaks[-removed] if removed else -np.inf
    return Counter(
        {
            "false alarms": len(false_alarm_peaks),
            "removed": removed,
            "targets": len(np.unique(truth[truth > 0])),
            "found": len(best),
            "lost": len(best) - len(kept_targets),
            "lost by a higher threshold": sum(peak <= raised_threshold for peak in best.values()),
        }
    )


def _buffered(scene: Scene, classes: int) -> StreamBuffer:
    """Return a buffer that holds the scene as the service would after a replay."""
    (lines, samples, bands), calibration = scene.cube.shape, scene.calibration
    band_fields = {name: x.tolist() for name, x in vars(scene.bands).items() if x is not None}
    start = wire.Start(
        *("scene", samples, bands, scene.cube.dtype.str, "bip"),
        **band_fields,
        scale=calibration.scale,
        ignore=calibration.ignore,
    )
    size = lines * (start.line_bytes + 4 * samples * classes + 2 * SLOT_BYTES)
    buffer = StreamBuffer(start, classes, np.empty(size, np.uint8), 0)
    buffer.add_lines(0, scene.cube)
    buffer.end = lines
    return buffer
