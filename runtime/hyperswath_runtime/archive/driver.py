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
from hyperswath_core.files import UNFINISHED
from hyperswath_core.tiling import Progress
from hyperswath_runtime.archive.attempts import Attempt, attempt
from hyperswath_runtime.archive.pools import Pool
from hyperswath_runtime.archive.scorer import Found
from hyperswath_runtime.archive.steps import Order, Plan, begin, finish, score_strip

log = logging.getLogger(__name__)

SCENE_UNITS = 1000  # of progress


@dataclass(frozen=True, eq=False)
class Outcome:
    number: int  # of the order
    found: Found | None
    failure: str = ""


@dataclass(eq=False)
class _Scene:
    number: int
    order: Order
    plan: Plan | None = None
    strips: int = 0
    unscored: int = 0
    units: int = 0
    ended: bool = False
    told: set[str] = field(default_factory=set)


class Driver:
    def __init__(self, orders: Sequence[Order], pool: Pool, progress: Progress) -> None:
        self._pool, self._progress = pool, progress
        self._scenes = [_Scene(number, order) for number, order in enumerate(orders)]
        self._unbegun = deque(self._scenes)
        self._ready: deque[tuple[_Scene, Callable[[], Any]]] = deque()
        self._running: dict[Any, _Scene] = {}
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._told: set[str] = set()
        self._units, self._stopped = 0, False

    def outcomes(self) -> Iterator[Outcome]:
        """One for each scene, as they end."""
        try:
            while self._fill():
                with suppress(Empty):  # the pool may have grown meanwhile
                    future = self._done.get(timeout=1)
                    if outcome := self._advance(self._running.pop(future), self._pool.take(future)):
                        yield outcome
        finally:
            self._stopped = True

    def _fill(self) -> bool:
        """Scenes that are begun come first, so that few strips wait on disk."""
        while (self._ready or self._unbegun) and len(self._running) < 2 * self._pool.slots():
            scene, step = self._ready.popleft() if self._ready else self._first_step()
            if not scene.ended:
                future = self._pool.submit(partial(attempt, scene.order, step))
                self._running[future] = scene
                future.add_done_callback(self._done.put)
        self._pool.slots()  # notices a cluster that has gone
        return bool(self._running)

    def _first_step(self) -> tuple[_Scene, Callable[[], Any]]:
        scene = self._unbegun.popleft()
        if self._pool.cores:
            return scene, partial(begin, scene.order, partial(self._report, scene))
        return scene, partial(begin, scene.order)

    def _advance(self, scene: _Scene, done: Attempt) -> Outcome | None:
        self._tell(done.job_notes, self._told, str)
        self._tell(done.notes, scene.told, partial(self._named, scene))
        if scene.ended:
            return None
        if done.failure or isinstance(done.result, Found):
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

    def _end(self, scene: _Scene, done: Attempt) -> Outcome:
        scene.ended, scene.plan = True, None
        self._report(scene, 1, 1)
        if done.failure:
            return Outcome(scene.number, None, self._named(scene, done.failure))
        # Not before now: a worker may die with its result, and the step is then taken again.
        for leftover in scene.order.folder.glob(f"{UNFINISHED}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        return Outcome(scene.number, done.result)

    def _report(self, scene: _Scene, done: int, total: int) -> None:
        if self._stopped:  # which ends a long step on another thread
            raise HyperswathError("The run was stopped.")
        units = SCENE_UNITS * done // max(1, total)
        self._units, scene.units = self._units + units - scene.units, units
        self._progress(self._units, SCENE_UNITS * len(self._scenes))

    @staticmethod
    def _named(scene: _Scene, text: str) -> str:
        return text if str(scene.order.path) in text else f"{scene.order.path}: {text}"

    @staticmethod
    def _tell(notes: Sequence[str], told: set[str], worded: Callable[[str], str]) -> None:
        for note in notes:
            if note not in told:
                told.add(note)
                log.warning("%s", worded(note))
