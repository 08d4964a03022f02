"""Taking a step so that its failure and its messages reach the user, under the scene's name."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hyperswath_core.errors import BackendError, HyperswathError, NotASceneError, error_message
from hyperswath_runtime.archive.steps import SceneTask, load_job

LOGGERS = ("hyperswath_core", "hyperswath_runtime")
_thread = threading.local()


@dataclass(frozen=True)
class StepResult:
    result: Any = None
    failure: str = ""
    job_notes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    left_out: bool = False  # as no scene after all
    died: bool = False  # with its worker, which another step may have killed


def attempt(task: SceneTask, step: Callable[[], Any]) -> StepResult:
    """What is wrong with the job itself is raised, since no other scene would fare better."""
    with _notes() as of_job:
        load_job(task.run)
    with _notes() as of_scene:
        try:
            result, failure = step(), ""
        except NotASceneError as error:
            return StepResult(job_notes=(*of_job, str(error)), left_out=True)
        except BackendError:
            raise
        except (HyperswathError, OSError, MemoryError) as error:
            result, failure = None, error_message(error)
        except Exception:
            result, failure = None, traceback.format_exc()
    return StepResult(result, failure, tuple(of_job), tuple(of_scene))


def outside_attempts(record: logging.LogRecord) -> bool:
    """A log filter that drops what an attempt will report."""
    return getattr(_thread, "notes", None) is None


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not outside_attempts(record):
            _thread.notes.append(record.getMessage())


_COLLECTOR = _Collector()


@contextmanager
def _notes() -> Iterator[list[str]]:
    for logger in map(logging.getLogger, LOGGERS):
        logger.addHandler(_COLLECTOR)
        logger.setLevel(logging.INFO)
    _thread.notes = []
    try:
        yield _thread.notes
    finally:
        _thread.notes = None
