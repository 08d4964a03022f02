"""The three steps of work on a scene: begin it, score each strip, and finish it.

Any thread or process may take any step, and taking one twice does no harm. The strips meet in
`finish`, in order, so a detection that crosses their borders needs no care of its own.
"""

import threading
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from hyperswath_core.errors import InputError
from hyperswath_core.files import atomic_files, make_folder
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.opening import SceneOptions, locations_beside
from hyperswath_core.scenes.raster_files import files_of
from hyperswath_runtime.archive.jobs import Job
from hyperswath_runtime.archive.receipts import (
    RECEIPT,
    KeptStrips,
    key_of,
    read_receipt,
    write_receipt,
)
from hyperswath_runtime.archive.scene_scorer import SceneResults, SceneScorer, SceneState, strips_of
from hyperswath_runtime.detections.results import Strips

# An earlier run's would pass for this one's. GDAL caches statistics in the last.
OLD_RESULT_FILES = (
    RECEIPT,
    "scores.hdr",
    "detections.geojson",
    "quicklook.png",
    "scores.img.aux.xml",
)
# A larger file that must be unpacked is worked on alone, on all cores, to bound memory and disk.
LARGE_BYTES = 64 << 20
_loading, _unpacking = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class JobRun:
    """What the scenes of one command share."""

    job: Job
    key: str  # the same when a stopped run is taken up
    token: str  # new each time, so that a worker keeps nothing from one command for the next
    threads: int  # for a step
    cores: int  # that the run may use here; 0 on a cluster
    receipts: bool  # whether to leave them, and to go by them


@dataclass(frozen=True)
class SceneTask:
    """One scene of a run."""

    run: JobRun
    path: Path
    scene_options: SceneOptions
    folder: Path
    named: bool  # by the user; else found in a folder, where it may be a mask or a picture


@dataclass(frozen=True)
class ScenePlan:
    """A scene that has been begun."""

    task: SceneTask
    key: str
    options_key: str
    shape: tuple[int, ...]
    state: SceneState = field(compare=False)

    @property
    def strips(self) -> list[slice]:
        return strips_of(self.shape, self.task.run.job.quick)

    @property
    def kept(self) -> KeptStrips:
        return KeptStrips(self.task.folder, self.key)


def load_job(run: JobRun) -> Job:
    """This process's copy of the job, with what it needs loaded."""
    with _loading:
        job = _own_job(run)
        _ = job.loaded
    return job


def begin(
    task: SceneTask, progress: Progress = no_progress
) -> SceneResults | tuple[ScenePlan, list[slice]]:
    """Its plan and the strips to be scored; or, where it is not worth sharing, do it all."""
    run, options_key = task.run, key_of(task.scene_options)
    key = key_of(run.key, options_key, task.path, *locations_beside(task.path))
    if run.receipts and (found := read_receipt(task.folder, key)):
        return found
    with ExitStack() as alone:
        large = run.cores and sum(x.stat().st_size for x in files_of(task.path)) > LARGE_BYTES
        if large:
            alone.enter_context(_unpacking)
        scene = _own_options(task.scene_options, options_key, run.token).open(
            task.path, lambda done, total: progress(done, 2 * total), pictures=task.named
        )
        if scene.in_place:
            alone.close()
        threads = run.cores if large and not scene.in_place else run.threads
        scorer = load_job(run).scorer(scene, threads, None)
        plan = ScenePlan(task, key, options_key, scene.cube.shape, scorer.state)
        if not scene.in_place or len(plan.strips) == 1:
            return _write(plan, scorer, _scored(plan, scorer, progress))
    make_folder(task.folder)
    plan.kept.folder.mkdir(exist_ok=True)
    return plan, [strip for strip in plan.strips if not plan.kept.has(strip)]


def score_strip(plan: ScenePlan, strip: slice) -> None:
    plan.kept.put(strip, _reopened(plan).score(strip))


def finish(plan: ScenePlan) -> SceneResults:
    scorer = _reopened(plan)
    _reopened.cache_clear()  # or finished scenes would keep their files open and their GPU memory
    return _write(plan, scorer, ((strip, plan.kept.get(strip)) for strip in plan.strips))


def _scored(plan: ScenePlan, scorer: SceneScorer, progress: Progress) -> Strips:
    for strip in plan.strips:
        yield strip, scorer.score(strip)
        progress(plan.shape[0] + strip.stop, 2 * plan.shape[0])


def _write(plan: ScenePlan, scorer: SceneScorer, strips: Strips) -> SceneResults:
    with atomic_files(
        plan.task.folder, (*OLD_RESULT_FILES, *plan.task.run.job.replaces)
    ) as scratch:
        found = scorer.write(strips, scratch)
        if plan.task.run.receipts:
            write_receipt(scratch, plan.key, found)
    return found


def forget() -> None:
    """Let go of all that this process has loaded."""
    for kept in (_reopened, _own_job, _own_options):
        kept.cache_clear()


@lru_cache(8)
def _reopened(plan: ScenePlan) -> SceneScorer:
    task = plan.task
    scene = _own_options(task.scene_options, plan.options_key, task.run.token).open(task.path)
    scene = replace(scene, cube=scene.cube[: plan.shape[0]])  # a recording may still be growing
    if scene.cube.shape != plan.shape:
        raise InputError("it changed while it was being scored.")
    return load_job(task.run).scorer(scene, task.run.threads, plan.state)


# These two give copies, so that what is loaded into them never travels with an order.
@lru_cache(2)
def _own_job(run: JobRun) -> Job:
    return replace(run.job)


@lru_cache(2)
def _own_options(scene_options: SceneOptions, key: str, token: str) -> SceneOptions:
    """Scenes that share references have them averaged once."""
    if key_of(scene_options) != key:
        raise InputError("a file that it is read with changed while it was being scored.")
    return replace(scene_options)
