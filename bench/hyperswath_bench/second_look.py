"""The false alarms that the service's second look removes, and the targets that it costs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from hyperswath_bench.report import Table
from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model import Model
from hyperswath_core.model_file import load_model
from hyperswath_core.open_scene import open_scene
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import Progress
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.objects import ObjectJoiner
from hyperswath_runtime.stream import wire
from hyperswath_service.buffer import SLOT_BYTES, Buffer
from hyperswath_service.ledger import Entry
from hyperswath_service.models import Models
from hyperswath_service.results import as_rows
from hyperswath_service.second_look import look_again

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
    joiner = ObjectJoiner(thresholds := model.thresholds["pixel"].at(rate))
    found = np.concatenate([joiner.add(0, scores), joiner.close()])
    flagged = np.moveaxis(scores > thresholds, -1, 0)
    patches = [ndimage.label(plane, np.ones((3, 3)))[0] for plane in flagged]
    buffer, models = _buffered(scene, len(model.classes)), Models(model, 1)

    best: dict[int, float] = {}  # each target's highest detection
    kept: set[int] = set()
    alarms, removed = [], 0
    for row in as_rows(found, model.classes, len(found)):
        entry = look_again(
            Entry(0, "", 0, row | {"model": model.id}, "pending"), buffer, models, rate
        )
        rejected = bool(entry and entry.verdict == "rejected")
        plane = patches[model.classes.index(row["class"])]
        under = truth[plane == plane[row["line"], row["sample"]]]
        for target in np.unique(under[under > 0]).tolist():
            best.setdefault(target, row["peak"])
            kept.update(() if rejected else [target])
        if under.max() == 0:
            alarms.append(row["peak"])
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


def _buffered(scene: Scene, classes: int) -> Buffer:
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
    buffer = Buffer(start, classes, np.empty(size, np.uint8), 0)
    buffer.add_lines(0, scene.cube)
    buffer.end = lines
    return buffer
