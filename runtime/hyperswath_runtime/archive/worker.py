"""What a step needs on a Dask worker, beyond what it needs here."""

import socket
import threading
from collections.abc import Callable
from pathlib import Path

from hyperswath_core import RELEASE
from hyperswath_core.errors import HyperswathError, in_words
from hyperswath_core.mappings import release_pages
from hyperswath_runtime.archive.attempts import Attempt

PAGES_KEPT_S = 0.05


def on_worker(release: str, witness: Path, step: Callable[[], Attempt]) -> Attempt:
    """`witness` is a folder that the client has just made among the results."""
    if release != RELEASE:
        raise HyperswathError(
            f"This is Hyperswath {release}, and a worker on {socket.gethostname()} has {RELEASE}."
        )
    if not witness.is_dir():
        raise HyperswathError(
            f"A worker on {socket.gethostname()} does not see {witness.parent}. The scenes, the "
            "model and the results must have the same paths on every worker."
        )
    # Dask counts mapped pages as memory in use, and would pause or kill a worker on a long scene.
    done = threading.Event()
    threading.Thread(target=_release_until, args=(done,), name="hyperswath-release").start()
    try:
        return step()
    except OSError as error:  # the client takes a bare one for a broken connection
        raise HyperswathError(in_words(error)) from error
    finally:
        done.set()
        release_pages()


def _release_until(done: threading.Event) -> None:
    while not done.wait(PAGES_KEPT_S):
        release_pages()
