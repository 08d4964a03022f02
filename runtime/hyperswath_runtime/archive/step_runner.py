"""Submitting every scene's steps (see `steps.py`) to a pool, and keeping that pool busy."""

import logging
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from hyperswath_core.errors import HyperswathError
from hyperswath_core.files import SCRATCH_PREFIX
from hyperswath_core.progress import Progress
from hyperswath_runtime.archive.attempts import StepResult, attempt
from hyperswath_runtime.archive.pools import StepPool
from hyperswath_runtime.archive.scene_scorer import SceneResults
from hyperswath_runtime.archive.steps import ScenePlan, SceneTask, begin, finish, score_strip

log = logging.getLogger(__name__)

SCENE_UNITS = 1000  # the units of progress that each scene counts for


@dataclass(frozen=True, eq=False)
class SceneOutcome:
    """How one scene ended. With neither results nor a failure, the file was not a scene."""

    number: int  # the index of the scene's task
    found: SceneResults | None
    failure: str = ""


@dataclass(eq=False)
class _SceneProgress:
    number: int
    task: SceneTask
    plan: ScenePlan | None = None
    strips: int = 0
    unscored: int = 0
    units: int = 0
    ended: bool = False
    logged: set[str] = field(default_factory=set)


_Step = tuple[_SceneProgress, Callable[[], Any]]


class StepRunner:
    """Runs the steps of all scenes on a pool, and reports their progress and messages."""

    def __init__(self, tasks: Sequence[SceneTask], pool: StepPool, progress: Progress) -> None:
        self._pool, self._progress = pool, progress
        self._scenes = [_SceneProgress(number, task) for number, task in enumerate(tasks)]
        self._not_begun = deque(self._scenes)
        self._ready: deque[_Step] = deque()
        # Steps whose worker died. Each is retried with nothing else running, since another step may
        # have killed the worker.
        self._to_retry: deque[_Step] = deque()
        self._running: dict[Any, _Step] = {}
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._running_alone: _Step | None = None
        self._logged: set[str] = set()
        self._units, self._stopped = 0, False

    def outcomes(self) -> Iterator[SceneOutcome]:
        """Run the steps, and yield each scene's outcome as it ends."""
        try:
            while self._fill_pool():
                with suppress(Empty):  # the pool may have grown meanwhile
                    future = self._done.get(timeout=1)
                    step, done = self._running.pop(future), self._pool.take(future)
                    if done.died and step is not self._running_alone:
                        self._to_retry.append(step)
                    elif outcome := self._advance(step[0], done):
                        yield outcome
        finally:
            self._stopped = True

    def _fill_pool(self) -> bool:
        """Submit steps until the pool is full, and return whether any is running.

        Scenes that have begun come first, so that few scored strips wait on disk.
        """
        while (self._ready or self._not_begun) and len(self._running) < 2 * self._pool.slots():
            self._submit(self._ready.popleft() if self._ready else self._first_step())
        while self._to_retry and not self._running:
            self._running_alone = self._to_retry.popleft()
            self._submit(self._running_alone)
        self._pool.slots()  # raises an error if the cluster has gone
        return bool(self._running)

    def _submit(self, step: _Step) -> None:
        scene, work = step
        if not scene.ended:
            future = self._pool.submit(partial(attempt, scene.task, work))
            self._running[future] = step
            future.add_done_callback(self._done.put)

    def _first_step(self) -> _Step:
        scene = self._not_begun.popleft()
        if self._pool.cores:
            return scene, partial(begin, scene.task, partial(self._report_progress, scene))
        return scene, partial(begin, scene.task)

    def _advance(self, scene: _SceneProgress, done: StepResult) -> SceneOutcome | None:
        self._log_once(done.job_notes, self._logged, str)
        self._log_once(done.notes, scene.logged, partial(self._with_scene_path, scene))
        if scene.ended:
            return None
        if done.failure or done.left_out or isinstance(done.result, SceneResults):
            return self._end(scene, done)
        if scene.plan is None:
            scene.plan, strips = done.result
            scene.strips, scene.unscored = len(scene.plan.strips), len(strips)
            self._ready += ((scene, partial(score_strip, scene.plan, strip)) for strip in strips)
        else:
            scene.unscored -= 1
        self._report_progress(scene, scene.strips - scene.unscored, scene.strips + 1)
        if not scene.unscored:
            self._ready.appendleft((scene, partial(finish, scene.plan)))
        return None

    def _end(self, scene: _SceneProgress, done: StepResult) -> SceneOutcome:
        scene.ended, scene.plan = True, None
        self._report_progress(scene, 1, 1)
        if done.failure:
            return SceneOutcome(scene.number, None, self._with_scene_path(scene, done.failure))
        if done.left_out:
            return SceneOutcome(scene.number, None)
        # What is left of the saved strips is deleted only now that the result has arrived. A worker
        # may die before it delivers its result, and the step is then run again.
        for leftover in scene.task.folder.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        return SceneOutcome(scene.number, done.result)

    def _report_progress(self, scene: _SceneProgress, done: int, total: int) -> None:
        if self._stopped:  # raising here ends a long step that runs on another thread
            raise HyperswathError("The run was stopped.")
        units = SCENE_UNITS * done // max(1, total)
        self._units, scene.units = self._units + units - scene.units, units
        self._progress(self._units, SCENE_UNITS * len(self._scenes))

    @staticmethod
    def _with_scene_path(scene: _SceneProgress, text: str) -> str:
        return text if str(scene.task.path) in text else f"{scene.task.path}: {text}"

    @staticmethod
    def _log_once(
        notes: Sequence[str], logged: set[str], format_note: Callable[[str], str]
    ) -> None:
        for note in notes:
            if note not in logged:
                logged.add(note)
                log.warning("%s", format_note(note))
