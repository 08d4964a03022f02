"""Counts, delays and warnings, for the status messages."""

from collections import Counter, deque

import numpy as np

from hyperswath_runtime.stream.protocol.wire import STREAM_COUNTS

RECENT_BATCHES = 1000
MAX_WARNINGS = 100


class Health:
    """Totals since the runtime began, and the delays and alarms of the latest batches."""

    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys((*STREAM_COUNTS, "malformed_messages"), 0))
        self._recent: deque[tuple[float, int, int]] = deque(maxlen=RECENT_BATCHES)
        self.warnings: list[str] = []  # every different one so far

    def note_warnings(self, warnings: list[str]) -> None:
        self.warnings = list(dict.fromkeys(self.warnings + warnings))[:MAX_WARNINGS]

    def note_batch(self, delay_s: float, alarms: int, valid_scores: int) -> None:
        """Record a batch's delay, and how many of its valid scores were over the threshold."""
        self._recent.append((delay_s, alarms, valid_scores))

    def figures(self) -> dict[str, object]:
        """Return the counts, the latency and the alarm rate as fields of a status message."""
        if not self._recent:
            return {**self.counts, "latency_ms": None, "alarm_rate": None}
        delays, alarms, scores = np.array(self._recent).T
        levels = (1000 * np.percentile(delays, (50, 99, 100))).round(3).tolist()
        return {
            **self.counts,
            "latency_ms": dict(zip(("p50", "p99", "max"), levels, strict=True)),
            "alarm_rate": float(alarms.sum() / max(1, scores.sum())),
        }
