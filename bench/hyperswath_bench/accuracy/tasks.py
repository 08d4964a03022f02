"""Trains and detects on folders of tasks, and tabulates the accuracy beside classical detectors'.

A task is a folder that holds a training scene (`train.hdr`) with its `points.csv`, and a test scene
(`test.hdr`) with its `truth.npy`. `task_figures.py` describes the truth.
"""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np

from hyperswath_bench.accuracy.task_baselines import baseline_scores
from hyperswath_bench.accuracy.task_figures import found_and_flagged, ranking
from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point, read_points
from hyperswath_core.model.model import Mode
from hyperswath_core.model.model_file import load_model, save_model
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.opening import SceneOptions, open_scene
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.table import Table
from hyperswath_runtime.archive.jobs import DetectJob
from hyperswath_runtime.archive.run import Archive
from hyperswath_train.build import build_model
from hyperswath_train.recipes import Recipe

log = logging.getLogger(__name__)

TRAINING, POINTS, TEST, TRUTH = "train.hdr", "points.csv", "test.hdr", "truth.npy"
SPECTRUM = "spectrum.csv"  # a task that has this in place of points is skipped
FLOOD = 1e-3  # a task is flooded if more than this share of its background is flagged

Figures = dict[str, float]  # by the name of their column


@dataclass(frozen=True)
class TaskSettings:
    """The options of `train` and `detect` that are used for every task."""

    recipe: Recipe
    seed: int
    false_alarm_rate: float
    frozen: bool


def task_accuracy(
    folders: Sequence[Path], settings: TaskSettings, progress: Progress
) -> list[Table]:
    """Tabulate each task, each folder's mean, and the mean over the folders."""
    tasks = {folder: _tasks_in(folder) for folder in folders}
    task_rows, means = list[dict[str, object]](), dict[str, Figures]()
    with TemporaryDirectory() as models:
        for folder, paths in tasks.items():
            figures = []
            for path in paths:
                progress(len(task_rows), sum(map(len, tasks.values())))
                try:
                    figures.append(_score_task(path, settings, Path(models)))
                except InputError as error:
                    raise InputError(f"In the task {path}: {error}") from error
                task_rows.append({"task": f"{folder.name}/{path.name}", **figures[-1]})
            if figures:
                means[str(folder)] = _mean(figures)
    if not means:
        raise InputError(f"None of the tasks has a {POINTS}.")
    progress(len(task_rows), len(task_rows))
    means["mean of the folders"] = _mean(list(means.values()))
    folder_rows = [{"folder": name, **row} for name, row in means.items()]
    return [
        *_tables("Each task", task_rows, settings.false_alarm_rate),
        *_tables("Mean of each folder's tasks", folder_rows, settings.false_alarm_rate),
    ]


def _tables(subject: str, rows: list[dict[str, object]], rate: float) -> list[Table]:
    """Split the rows into a table of ranking figures and one about the lists of detections."""
    label, *columns = rows[0]
    listed = [name for name in columns if name.endswith(("found", "flagged", "flooded"))]
    ranked = [name for name in columns if name not in listed]
    titles = (
        f"{subject}: NAUC at 1e-3, of targets and of pixels. Hindsight is the best classical "
        "detector of each task",
        f"{subject}: at a false-alarm rate of {rate:g}, the shares of targets found, of background "
        f"flagged, and of tasks flooded (over {FLOOD:g} flagged)",
    )
    return [
        Table(title, [{name: row[name] for name in (label, *names)} for row in rows])
        for title, names in zip(titles, (ranked, listed), strict=True)
    ]


def _tasks_in(folder: Path) -> list[Path]:
    """Return the folder's tasks that have points, and name the others in a warning."""
    if not (tasks := sorted(truth.parent for truth in folder.glob(f"*/{TRUTH}"))):
        raise InputError(
            f"{folder} holds no task. Each task is a subfolder with {TRAINING}, {POINTS}, {TEST} "
            f"and {TRUTH}."
        )
    skipped = [
        task for task in tasks if (task / SPECTRUM).exists() and not (task / POINTS).exists()
    ]
    if skipped:
        names = ", ".join(task.name for task in skipped)
        log.warning(
            "Skipping the tasks in %s that have a spectrum and no points: %s", folder, names
        )
    return [task for task in tasks if task not in skipped]


def _score_task(task: Path, settings: TaskSettings, models: Path) -> Figures:
    training, test = open_scene(task / TRAINING), open_scene(task / TEST)
    if training.cube.shape[2] != test.cube.shape[2]:
        raise InputError("The classical detectors need the same bands in both scenes.")
    points, truth = read_points(task / POINTS, [training]), _read_truth(task / TRUTH, test)
    if len({point.label for point in points}) > 1:
        raise InputError("The points must all be of one class.")
    model, figures = _trained(task, training, points, settings, models), Figures()
    for mode in get_args(Mode):
        figures |= _score_mode(model, mode, test, truth, settings)
    places = np.array([(point.line, point.sample) for point in points])
    baselines = baseline_scores(np.asarray(training.cube), places, np.asarray(test.cube))
    classical = {name: ranking(scores, truth) for name, scores in baselines.items()}
    return figures | classical | {"hindsight": max(classical.values())}


def _read_truth(path: Path, test: Scene) -> Array:
    try:
        truth: Array = np.load(path)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path.name} is not a NumPy array of numbers.") from error
    if truth.shape != test.cube.shape[:2] or not ((truth > 0).any() and (truth == 0).any()):
        raise InputError(
            f"{path.name} must have the test scene's shape, {test.cube.shape[:2]}, and hold both "
            "targets (above 0) and background (0)."
        )
    return truth


def _trained(
    task: Path, scene: Scene, points: Sequence[Point], settings: TaskSettings, models: Path
) -> Path:
    """Return the task's model file. Tasks with the same training input share one in `models`."""
    digest = hashlib.sha256(scene.cube.tobytes())
    for name in (TRAINING, POINTS):
        digest.update((task / name).read_bytes())
    if not (path := models / f"{digest.hexdigest()}.hsw").exists():
        save_model(build_model([scene], points, settings.recipe, settings.seed), path)
    return path


def _score_mode(
    model: Path, mode: Mode, test: Scene, truth: Array, settings: TaskSettings
) -> Figures:
    """Run the same job as `hyperswath detect`, and return the figures of its results."""
    rate, name = settings.false_alarm_rate, mode.capitalize()
    job = DetectJob(model, load_model(model).id, mode, rate, "auto", frozen=settings.frozen)
    with TemporaryDirectory() as output:
        ((_, outcome),) = Archive(job, [test.path], SceneOptions(), Path(output)).run(None, None)
        if not outcome.found:
            raise InputError(outcome.failure)
        scores = np.fromfile(Path(output, "scores.img"), "<f4").reshape(truth.shape)
    found, flagged = found_and_flagged(outcome.found.detections, truth)
    return {
        name: ranking(scores, truth),
        f"{name} found": found,
        f"{name} flagged": flagged,
        f"{name} flooded": float(flagged > FLOOD),
    }


def _mean(rows: Sequence[Figures]) -> Figures:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
