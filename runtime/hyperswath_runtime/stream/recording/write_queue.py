"""Doing disk work on its own thread, so that the disk can never hold up scoring."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from hyperswath_runtime.stream.recording.syncer import DiskSyncer

log = logging.getLogger(__name__)

MAX_BYTES = 128 << 20
JOB_BYTES = 1024  # the memory that each waiting job is assumed to hold, besides its data
STALL_S = 10.0
LAST_SYNC_S = 300.0  # a slow disk may have gigabytes to catch up on, and shows no progress


class WriteQueue:
    """Runs disk jobs in order. The first failure, or too long a queue, stops it for good.

    If `patient` is set, `submit` waits for room in a full queue, for as long as the disk keeps
    making progress.
    """

    def __init__(self, patient: bool) -> None:
        self.problem: str | None = None
        self.syncer = DiskSyncer(self._attempt)
        self._patient = patient
        self._jobs: deque[tuple[Callable[[], None], int]] = deque()
        self._bytes = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name="hyperswath-recorder", daemon=True).start()

    def submit(self, job: Callable[[], None], size: int = 0) -> None:
        """Queue a job that holds `size` bytes, or drop it if recording has stopped."""
        with self._changed:
            if self._patient:
                self._wait_until_at_most(MAX_BYTES - size - JOB_BYTES)
            if self._bytes + size + JOB_BYTES > MAX_BYTES:
                self._stop("the disk cannot keep up with the camera")
            if not self.problem:
                self._queue(job, size)

    def submit_last(self, job: Callable[[], None]) -> None:
        """Queue a job that closes files. Unlike other jobs, it is accepted after a failure too."""
        with self._changed:
            self._queue(job, 0)

    def flush(self) -> None:
        """Wait until everything is written, and then up to `STALL_S` for it to be synced."""
        with self._changed:
            self._wait_until_at_most(0)
        self.syncer.wait(STALL_S)

    def close(self) -> None:
        """Wait for the last sync."""
        limit_s = STALL_S if self.problem else LAST_SYNC_S
        if not self.syncer.wait(limit_s):
            self._stop(f"the disk has not caught up in {limit_s:g} s")

    def _queue(self, job: Callable[[], None], size: int) -> None:
        self._jobs.append((job, size + JOB_BYTES))
        self._bytes += size + JOB_BYTES
        self._changed.notify_all()

    def _wait_until_at_most(self, max_bytes: int) -> None:
        while self._bytes > max_bytes and not (max_bytes and self.problem):
            if not self._changed.wait(STALL_S):
                self._stop(f"the disk has not answered for {STALL_S:g} s")
                return

    def _stop(self, reason: str) -> None:
        if not self.problem:
            self.problem = f"Recording has stopped: {reason}."
            log.error("%s Scoring goes on.", self.problem)

    def _attempt(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:  # any failure must be reported, and scoring must continue
            self._stop(getattr(error, "strerror", None) or repr(error))

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs)
                job, size = self._jobs.popleft()
            self._attempt(job)
            del job
            with self._changed:
                self._bytes -= size
                self._changed.notify_all()
