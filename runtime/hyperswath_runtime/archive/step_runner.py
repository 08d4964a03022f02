"""Leading every scene through its steps, with the pool kept full."""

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

SCENE_UNITS = 1000  # of progress


@dataclass(frozen=True, eq=False)
class SceneOutcome:
    number: int  # of the order
    found: SceneResults | None
    failure: str = ""  # with neither, it was left out


@dataclass(eq=False)
class _SceneProgress:
    number: int
    task: SceneTask
    plan: ScenePlan | None = None
    strips: int = 0
    unscored: int = 0
    units: int = 0
    ended: bool = False
    told: set[str] = field(default_factory=set)


_Step = tuple[_SceneProgress, Callable[[], Any]]


class StepRunner:
    def __init__(self, tasks: Sequence[SceneTask], pool: StepPool, progress: Progress) -> None:
        self._pool, self._progress = pool, progress
        self._scenes = [_SceneProgress(number, task) for number, task in enumerate(tasks)]
        self._unbegun = deque(self._scenes)
        self._ready: deque[_Step] = deque()
        self._suspects: deque[_Step] = deque()  # to be taken again with nothing else running
        self._running: dict[Any, _Step] = {}
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._on_trial: _Step | None = None
        self._told: set[str] = set()
        self._units, self._stopped = 0, False

    def outcomes(self) -> Iterator[SceneOutcome]:
        """One for each scene, as they end."""
        try:
            while self._fill():
                with suppress(Empty):  # the pool may have grown meanwhile
                    future = self._done.get(timeout=1)
                    step, done = self._running.pop(future), self._pool.take(future)
                    if done.died and step is not self._on_trial:
                        self._suspects.append(step)
                    elif outcome := self._advance(step[0], done):
                        yield outcome
        finally:
            self._stopped = True

    def _fill(self) -> bool:
        """Scenes that are begun come first, so that few strips wait on disk."""
        while (self._ready or self._unbegun) and len(self._running) < 2 * self._pool.slots():
            self._submit(self._ready.popleft() if self._ready else self._first_step())
        while self._suspects and not self._running:
            self._on_trial = self._suspects.popleft()
            self._submit(self._on_trial)
        self._pool.slots()  # notices a cluster that has gone
        return bool(self._running)

    def _submit(self, step: _Step) -> None:
        scene, work = step
        if not scene.ended:
            future = self._pool.submit(partial(attempt, scene.task, work))
            self._running[future] = step
            future.add_done_callback(self._done.put)

    def _first_step(self) -> _Step:
        scene = self._unbegun.popleft()
        if self._pool.cores:
            return scene, partial(begin, scene.task, partial(self._report, scene))
        return scene, partial(begin, scene.task)

    def _advance(self, scene: _SceneProgress, done: StepResult) -> SceneOutcome | None:
        self._tell(done.job_notes, self._told, str)
        self._tell(done.notes, scene.told, partial(self._named, scene))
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
        self._report(scene, scene.strips - scene.unscored, scene.strips + 1)
        if not scene.unscored:
            self._ready.appendleft((scene, partial(finish, scene.plan)))
        return None

    def _end(self, scene: _SceneProgress, done: StepResult) -> SceneOutcome:
        scene.ended, scene.plan = True, None
        self._report(scene, 1, 1)
        if done.failure:
            return SceneOutcome(scene.number, None, self._named(scene, done.failure))
        if done.left_out:
            return SceneOutcome(scene.number, None)
        # Not before now: a worker may die with its result, and the step is then taken again.
        for leftover in scene.task.folder.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        return SceneOutcome(scene.number, done.result)

    def _report(self, scene: _SceneProgress, done: int, total: int) -> None:
        if self._stopped:  # which ends a long step on another thread
            raise HyperswathError("The run was stopped.")
        units = SCENE_UNITS * done // max(1, total)
        self._units, scene.units = self._units + units - scene.units, units
        self._progress(self._units, SCENE_UNITS * len(self._scenes))

    @staticmethod
    def _named(scene: _SceneProgress, text: str) -> str:
        return text if str(scene.task.path) in text else f"{scene.task.path}: {text}"

    @staticmethod
    def _tell(notes: Sequence[str], told: set[str], worded: Callable[[str], str]) -> None:
        for note in notes:
            if note not in told:
                told.add(note)
                log.warning("%s", worded(note))
