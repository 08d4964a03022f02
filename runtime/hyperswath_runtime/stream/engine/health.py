"""Counts, delays and drift, for the status messages."""

from collections import Counter, deque

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.level import sample_pixels
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stream.protocol.wire import STREAM_COUNTS

RECENT_BATCHES = 1000
# The status warns of a drift over DRIFT_LIMIT, and never reports one over MAX_DRIFT.
DRIFT_LIMIT, MAX_DRIFT = 2.0, 1000.0


class Health:
    """Totals since the runtime began, and the delays and alarms of the latest batches."""

    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys((*STREAM_COUNTS, "malformed_messages"), 0))
        self._recent: deque[tuple[float, int, int]] = deque(maxlen=RECENT_BATCHES)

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


def drift(detector: Detector, lines: Array) -> float | None:
    """Return the distance from the lines' mean spectrum to the training background's.

    The unit is the background's standard deviation. The result is None if no sampled pixel is
    valid.
    """
    try:
        pixels = sample_pixels(lines, detector.calibration, detector.student.used)
    except InputError:  # the data is far below the dark reference, as no real scene can be
        return MAX_DRIFT
    if not len(pixels):
        return None
    mean, model = pixels.mean(0, np.float64), detector.model
    mean = detector.resampling(mean) if detector.resampling else mean
    distance = float(np.linalg.norm(mean - model.student.mean) / np.linalg.norm(model.spread))
    return round(distance, 2) if distance < MAX_DRIFT else MAX_DRIFT
