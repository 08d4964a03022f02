"""Running a step so that its failure and log messages reach the user, under the scene's name."""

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
    """What one step returned or why it failed, with the messages that it logged."""

    result: Any = None
    failure: str = ""
    job_notes: tuple[str, ...] = ()  # messages that are shown once for the whole job
    notes: tuple[str, ...] = ()  # messages that are shown once for the scene, under its name
    left_out: bool = False  # the file turned out not to be a scene
    died: bool = False  # the step's worker died, though another step may have caused that


def attempt(task: SceneTask, step: Callable[[], Any]) -> StepResult:
    """Run one step, and return its result or its failure along with what it logged.

    An error in loading the job, or in the back end, is raised instead, since it would make every
    other scene fail too.
    """
    with _collect_notes() as job_messages:
        load_job(task.run)
    with _collect_notes() as scene_messages:
        try:
            result, failure = step(), ""
        except NotASceneError as error:
            return StepResult(job_notes=(*job_messages, str(error)), left_out=True)
        except BackendError:
            raise
        except (HyperswathError, OSError, MemoryError) as error:
            result, failure = None, error_message(error)
        except Exception:
            result, failure = None, traceback.format_exc()
    return StepResult(result, failure, tuple(job_messages), tuple(scene_messages))


def outside_attempts(record: logging.LogRecord) -> bool:
    """Filter out log records made inside `attempt`, which returns them in its result instead."""
    return getattr(_thread, "notes", None) is None


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not outside_attempts(record):
            _thread.notes.append(record.getMessage())


_COLLECTOR = _Collector()


@contextmanager
def _collect_notes() -> Iterator[list[str]]:
    for logger in map(logging.getLogger, LOGGERS):
        logger.addHandler(_COLLECTOR)
        logger.setLevel(logging.INFO)
    _thread.notes = []
    try:
        yield _thread.notes
    finally:
        _thread.notes = None
