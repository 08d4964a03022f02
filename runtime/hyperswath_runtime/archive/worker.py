"""The checks and the memory control that a step needs when it runs on a Dask worker."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from distributed import get_worker

from hyperswath_core import RELEASE
from hyperswath_core.errors import HyperswathError, error_message
from hyperswath_core.scenes.mapped_files import release_pages
from hyperswath_runtime.archive.attempts import StepResult

CHECK_INTERVAL_S = 0.005  # this often, because cached pages can be mapped at tens of GB a second
MAX_MEMORY_SHARE = 0.5  # of the worker's memory limit; Dask pauses a worker at 0.8


def on_worker(release: str, probe_folder: Path, step: Callable[[], StepResult]) -> StepResult:
    """Run a step, after checking that this worker has the client's release and sees its files.

    `probe_folder` is a folder that the client has just made among the results.
    """
    if release != RELEASE:
        raise HyperswathError(
            f"This is Hyperswath {release}, and a worker on {socket.gethostname()} has {RELEASE}."
        )
    if not probe_folder.is_dir():
        raise HyperswathError(
            f"A worker on {socket.gethostname()} does not see {probe_folder.parent}. The scenes, "
            "the model and the results must have the same paths on every worker."
        )
    try:
        with limit_mapped_pages(get_worker().memory_manager.memory_limit):
            return step()
    except OSError as error:  # the client would mistake an OSError for a broken connection
        raise HyperswathError(error_message(error)) from error


@contextmanager
def limit_mapped_pages(limit_bytes: int | None) -> Iterator[None]:
    """Release the pages of memory-mapped files whenever the process passes its share of the limit.

    Dask counts mapped pages as memory in use, and would pause or kill a worker for them.
    """
    done, process = threading.Event(), psutil.Process()

    def watch() -> None:
        while limit_bytes and not done.wait(CHECK_INTERVAL_S):
            if process.memory_info().rss > MAX_MEMORY_SHARE * limit_bytes:
                release_pages()

    threading.Thread(target=watch, name="hyperswath-pages").start()
    try:
        yield
    finally:
        done.set()
        release_pages()
