"""The three steps of work on a scene: begin it, score each strip, and finish it.

A strip is a range of whole lines. Any thread or process may run any step, and running one twice
does no harm. `finish` reads all the strips in order, so a detection that crosses a border between
strips needs no special handling.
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
from hyperswath_runtime.archive.scene_scorer import (
    SceneResults,
    SceneScorer,
    SceneState,
    Strips,
    strips_of,
)
from hyperswath_runtime.detections.files import RECORD_FILE

# These files are removed when new results arrive, or an earlier run's could be mistaken for this
# run's. GDAL caches statistics in the last of them.
OLD_RESULT_FILES = (
    RECEIPT,
    RECORD_FILE,
    "scores.hdr",
    "detections.geojson",
    "quicklook.png",
    "scores.img.aux.xml",
)
# A larger file that must be unpacked is worked on alone, on all cores, to bound memory and disk.
LARGE_BYTES = 64 << 20
_load_lock, _unpack_lock = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class JobRun:
    """What the scenes of one command share."""

    job: Job
    key: str  # a hash of the release and the job, which is the same when a run is resumed
    token: str  # new each time, so that a worker keeps nothing from one command for the next
    threads: int  # how many threads each scene may use
    cores: int  # how many local cores the run may use; 0 on a cluster
    receipts: bool  # whether to write receipts, and to skip scenes that have a valid one


@dataclass(frozen=True)
class SceneTask:
    """One scene of a run."""

    run: JobRun
    path: Path
    scene_options: SceneOptions
    folder: Path
    # True if the user named the file. One that was found in a folder may be a mask or a picture.
    named: bool


@dataclass(frozen=True)
class ScenePlan:
    """What `begin` learned about a scene, which `score_strip` and `finish` need."""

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
    """Return this process's copy of the job, with its model or reference scene loaded."""
    with _load_lock:
        job = _cached_job(run)
        _ = job.loaded
    return job


def begin(
    task: SceneTask, progress: Progress = no_progress
) -> SceneResults | tuple[ScenePlan, list[slice]]:
    """Open a scene, and return its plan and the strips that are still to be scored.

    This returns the scene's results instead if it has a valid receipt, or if it is not worth
    sharing among workers. A scene that has only one strip, or cannot be mapped straight from its
    file, is scored and written here.
    """
    run, options_key = task.run, key_of(task.scene_options)
    key = key_of(run.key, options_key, task.path, *locations_beside(task.path))
    if run.receipts and (found := read_receipt(task.folder, key)):
        return found
    with ExitStack() as exclusive:
        large = run.cores and sum(x.stat().st_size for x in files_of(task.path)) > LARGE_BYTES
        if large:
            exclusive.enter_context(_unpack_lock)
        scene = _cached_options(task.scene_options, options_key, run.token).open(
            task.path, lambda done, total: progress(done, 2 * total), pictures=task.named
        )
        if scene.in_place:
            exclusive.close()
        threads = run.cores if large and not scene.in_place else run.threads
        scorer = load_job(run).scorer(scene, threads, None)
        plan = ScenePlan(task, key, options_key, scene.cube.shape, scorer.state)
        if not scene.in_place or len(plan.strips) == 1:
            return _write(plan, scorer, _score_all_strips(plan, scorer, progress))
    make_folder(task.folder)
    plan.kept.folder.mkdir(exist_ok=True)
    return plan, [strip for strip in plan.strips if not plan.kept.get(strip)]


def score_strip(plan: ScenePlan, strip: slice) -> None:
    """Score one strip, and save it on disk for `finish`."""
    plan.kept.put(strip, _cached_scorer(plan).score(strip))


def finish(plan: ScenePlan) -> SceneResults:
    """Write the scene's results from its saved strips."""
    scorer = _cached_scorer(plan)
    # Finished scenes would otherwise keep their files open and their GPU memory.
    _cached_scorer.cache_clear()
    return _write(plan, scorer, _saved_strips(plan, scorer))


def _saved_strips(plan: ScenePlan, scorer: SceneScorer) -> Strips:
    """Yield the saved strips, and score again any that is missing.

    A quick job's strips are deleted on the way, so that its scores never take their room twice.
    """
    for strip in plan.strips:
        arrays = plan.kept.get(strip) or scorer.score(strip)
        if plan.task.run.job.quick:
            plan.kept.remove(strip)
        yield strip, arrays


def _score_all_strips(plan: ScenePlan, scorer: SceneScorer, progress: Progress) -> Strips:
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


def clear_caches() -> None:
    """Drop the scenes, jobs and references that this process has cached."""
    for cached in (_cached_scorer, _cached_job, _cached_options):
        cached.cache_clear()


@lru_cache(8)
def _cached_scorer(plan: ScenePlan) -> SceneScorer:
    task = plan.task
    scene = _cached_options(task.scene_options, plan.options_key, task.run.token).open(task.path)
    scene = replace(scene, cube=scene.cube[: plan.shape[0]])  # a recording may still be growing
    if scene.cube.shape != plan.shape:
        raise InputError("it changed while it was being scored.")
    job, threads = load_job(task.run), task.run.threads
    if task.run.cores and not job.uses_gpu:  # the strips run side by side, and share the threads
        threads = max(1, threads // len(plan.strips))
    return job.scorer(scene, threads, plan.state)


# These two functions return copies, so that what is loaded into them is never sent with a task.
@lru_cache(2)
def _cached_job(run: JobRun) -> Job:
    return replace(run.job)


@lru_cache(2)
def _cached_options(scene_options: SceneOptions, key: str, token: str) -> SceneOptions:
    """Return a cached copy of the options, so that shared references are averaged only once."""
    if key_of(scene_options) != key:
        raise InputError("a file that it is read with changed while it was being scored.")
    return replace(scene_options)
