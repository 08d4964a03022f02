"""The log of recent detections, with the verdict on each."""

from collections import Counter, OrderedDict, deque
from itertools import takewhile
from threading import Lock
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from hyperswath_core.arrays import Array
from hyperswath_runtime.detections.record import Detection
from hyperswath_service.buffer.stream_buffer import StreamBuffer
from hyperswath_service.refusal import Refusal

Verdict = Literal["pending", "confirmed", "rejected", "skipped", "anomaly"]
KEPT = 2000
MOST_PENDING = 200


class LogEntry(Struct, frozen=True, eq=False):
    """A Pixel Mode detection or an anomaly from the sweep, with what is known about it so far."""

    id: int
    stream: str
    stream_number: int
    found: Detection
    verdict: Verdict
    reason: str | None = None  # why it was skipped
    context_score: float | None = None
    context_threshold: float | None = None
    picture: bytes | None = None
    spectrum: Array | None = None
    wavelength_nm: Array | None = None
    revision: int = 0  # the log's revision when this entry last changed


class DetectionLog:
    """The latest entries, and the queue of those that wait for a second look in Context Mode.

    `revision` rises with each change to any entry, so that a client can ask what has changed.
    """

    def __init__(self) -> None:
        self.verdicts = Counter(confirmed=0, rejected=0, skipped=0, anomaly=0)
        self.revision = 0
        self._last_id = 0
        self._entries: OrderedDict[int, LogEntry] = OrderedDict()  # by id, in revision order
        self._pending: deque[LogEntry] = deque()
        self._lock = Lock()

    def add_detections(self, buffer: StreamBuffer, detections: list[Detection]) -> None:
        """Queue detections for the second look. If too many are waiting, skip the oldest."""
        with self._lock:
            for found in detections:
                self._pending.append(self._store(self._new(buffer, found, "pending")))
                if len(self._pending) > MOST_PENDING:
                    late = self._pending.popleft()
                    self._store(replace(late, verdict="skipped", reason="Too many were waiting."))

    def add_anomaly(self, buffer: StreamBuffer, found: Detection, **evidence: Any) -> None:
        with self._lock:
            self._store(replace(self._new(buffer, found, "anomaly"), **evidence))

    def take_pending(self) -> LogEntry | None:
        """Remove and return the oldest waiting entry. The caller must pass it to `settle`."""
        with self._lock:
            return self._pending.popleft() if self._pending else None

    def settle(self, entry: LogEntry) -> None:
        """Store an entry that now has its verdict."""
        with self._lock:
            self._store(entry)

    def get(self, id: int) -> LogEntry:
        if not (entry := self._entries.get(id)):
            raise Refusal("not_found", f"Detection {id} is not among the latest {KEPT:,}.")
        return entry

    def newest_first(self) -> list[LogEntry]:
        with self._lock:
            return sorted(self._entries.values(), key=lambda entry: -entry.id)

    def changed_since(self, revision: int) -> list[LogEntry]:
        with self._lock:
            latest = reversed(self._entries.values())
            return list(takewhile(lambda entry: entry.revision > revision, latest))[::-1]

    def _new(self, buffer: StreamBuffer, found: Detection, verdict: Verdict) -> LogEntry:
        self._last_id += 1
        return LogEntry(self._last_id, buffer.start.stream, buffer.number, found, verdict)

    def _store(self, entry: LogEntry) -> LogEntry:
        self.revision += 1
        self._entries.pop(entry.id, None)
        self._entries[entry.id] = entry = replace(entry, revision=self.revision)
        if len(self._entries) > KEPT:
            self._entries.popitem(last=False)
        if entry.verdict != "pending":
            self.verdicts[entry.verdict] += 1
        return entry
