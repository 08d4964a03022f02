"""Waiting for the disk on a thread of its own, so that a power cut loses little."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


class DiskSyncer:
    """Runs sync jobs in order. A new job replaces one for the same path that has not started."""

    def __init__(self, attempt: Callable[[Callable[[], None]], None]) -> None:
        self._attempt = attempt
        self._jobs: dict[Path, Callable[[], None]] = {}
        self._busy = False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name="hyperswath-syncer", daemon=True).start()

    def submit(self, path: Path, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs.pop(path, None)
            self._jobs[path] = job
            self._changed.notify_all()

    def wait(self, timeout_s: float) -> bool:
        """Wait for all jobs to finish, and return False if they have not within the timeout."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._jobs or self._busy), timeout_s)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._jobs)
                job, self._busy = self._jobs.pop(next(iter(self._jobs))), True
            self._attempt(job)


def sync_folder(folder: Path) -> None:
    """Sync a folder's entries. Until then, a power cut can lose even a synced new file."""
    with suppress(OSError):  # some file systems cannot do this, and a parent may be unreadable
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
