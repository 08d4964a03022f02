"""The false alarms that the service's second look removes, and the targets that it costs."""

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
from hyperswath_runtime.detections.joiner import find_detections
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.detection_log import LogEntry
from hyperswath_service.analysis.models import ModelStore
from hyperswath_service.analysis.second_look import look_again
from hyperswath_service.buffer.stream_buffer import SLOT_BYTES, StreamBuffer

RATES = (1e-4, 1e-3)


def second_look(folders: Sequence[Path], progress: Progress) -> list[Table]:
    """Each folder has model.hsw, test.hdr and truth.npy: 0, a target's number, or -1 for unsure."""
    tallies: dict[float, dict[str, Counter[str]]] = {rate: {} for rate in RATES}
    for done, folder in enumerate(folders, 1):
        model, scene = load_model(folder / "model.hsw"), open_scene(folder / "test.hdr")
        truth = np.load(folder / "truth.npy")
        if truth.shape != scene.cube.shape[:2]:
            raise InputError(f"In {folder}, truth.npy and test.hdr differ in size.")
        for rate, tally in tallies.items():
            tally[str(folder)] = judge(model, scene, truth, rate)
        progress(done, len(folders))
    tables = []
    for rate, tally in tallies.items():
        rows = list(tally.values())
        tally["all"] = Counter({name: sum(row[name] for row in rows) for name in rows[0]})
        title = f"The second look, at a false-alarm rate of {rate:g}"
        tables.append(Table(title, [{"scene": name, **row} for name, row in tally.items()]))
    return tables


def judge(model: Model, scene: Scene, truth: Array, rate: float) -> Counter[str]:
    """The last count is of the targets lost by raising the threshold until as many alarms go."""
    scores = Detector(model, scene.calibration, "onnx", bands=scene.bands).score(scene.cube)
    thresholds = model.thresholds["pixel"].at(rate)
    found = replace(find_detections(scores, model.classes, thresholds), model=model.id)
    flagged = np.moveaxis(scores > thresholds, -1, 0)
    patches = [ndimage.label(plane, np.ones((3, 3)))[0] for plane in flagged]
    buffer, models = _buffered(scene, len(model.classes)), ModelStore(model, 1)

    best: dict[int, float] = {}  # each target's highest detection
    kept: set[int] = set()
    alarms, removed = [], 0
    for row in found:
        entry = look_again(LogEntry(0, "", 0, row, "pending"), buffer, models, rate)
        rejected = bool(entry and entry.verdict == "rejected")
        plane = patches[model.classes.index(row.label)]
        under = truth[plane == plane[row.line, row.sample]]
        for target in np.unique(under[under > 0]).tolist():
            best.setdefault(target, row.peak)
            kept.update(() if rejected else [target])
        if under.max() == 0:
            alarms.append(row.peak)
            removed += rejected
    raised = alarms[-removed] if removed else -np.inf
    return Counter(
        {
            "false alarms": len(alarms),
            "removed": removed,
            "targets": len(np.unique(truth[truth > 0])),
            "found": len(best),
            "lost": len(best) - len(kept),
            "lost by a higher threshold": sum(peak <= raised for peak in best.values()),
        }
    )


def _buffered(scene: Scene, classes: int) -> StreamBuffer:
    """As the service would hold it after a replay."""
    (lines, samples, bands), stored = scene.cube.shape, scene.calibration
    described = {name: x.tolist() for name, x in vars(scene.bands).items() if x is not None}
    start = wire.Start(
        *("scene", samples, bands, scene.cube.dtype.str, "bip"),
        **described,
        scale=stored.scale,
        ignore=stored.ignore,
    )
    size = lines * (start.line_bytes + 4 * samples * classes + 2 * SLOT_BYTES)
    buffer = StreamBuffer(start, classes, np.empty(size, np.uint8), 0)
    buffer.add_lines(0, scene.cube)
    buffer.end = lines
    return buffer
