"""The sweep, which searches the buffer with STIM for things that the model was not trained on.

It scores one strip, a block of whole lines, at a time.
"""

from collections import Counter
from contextlib import suppress

import numpy as np

from hyperswath_core.errors import HyperswathError
from hyperswath_runtime.detections.joiner import DetectionJoiner
from hyperswath_runtime.detections.record import Detections
from hyperswath_runtime.stim.fusion import CLASSES
from hyperswath_service.analysis.anomalies import AnomalyScorer
from hyperswath_service.analysis.detection_log import DetectionLog
from hyperswath_service.analysis.second_look import REACH, picture_and_spectrum
from hyperswath_service.buffer.stream_buffer import StreamBuffer

STRIP_PIXELS, LEAST_LINES = 1 << 15, 16
BACKGROUND_LINES = 64  # a live stream is swept only once this many lines can serve as background
MOST_STRIPS_BEHIND = 4  # if the sweep falls further behind, it skips to the newest lines
MOST_PER_STRIP = 20  # the most anomalies that are logged for one strip


class Sweep:
    def __init__(self, anomalies: AnomalyScorer, detection_log: DetectionLog, on: bool) -> None:
        self.anomalies, self.detection_log, self.on = anomalies, detection_log, on
        self.counts = Counter(lines_swept=0, lines_not_swept=0, anomalies_not_listed=0)
        self._stream_number: int | None = None
        self._next_line, self._joiner = 0, DetectionJoiner(CLASSES)

    def step(self, buffer: StreamBuffer) -> bool:
        """Score the next strip and log its anomalies. Return False if no strip is ready."""
        if not self.on:
            self._stream_number = None
            return False
        held, live, margin = buffer.lines, buffer.end is None, self.anomalies.margin
        if not held or (live and len(held) < min(BACKGROUND_LINES, buffer.capacity)):
            return False
        if self._stream_number != buffer.number:
            self._stream_number, self._next_line = buffer.number, held.start
            self._joiner = DetectionJoiner(CLASSES)
        height = max(LEAST_LINES, STRIP_PIXELS // buffer.start.samples)
        ready = held.stop - max(margin.reach, REACH) * live
        if ready - self._next_line < (LEAST_LINES if live else 1):
            return False
        if live and ready - self._next_line > min(
            MOST_STRIPS_BEHIND * height, buffer.capacity // 2
        ):
            newest = max(self._next_line, ready - min(height, buffer.capacity // 4 + 1))
            self.counts["lines_not_swept"] += newest - self._next_line
            self._next_line = newest
        lines = range(self._next_line, min(ready, self._next_line + height))
        try:
            lines = lines[: buffer.calibration_at(lines.start)[1].stop - lines.start]
            tile = buffer.window(lines, range(buffer.start.samples), margin, whole=False)
            scores, background = self.anomalies.of_window(buffer, tile, threads=1)
        except HyperswathError:
            self._next_line = lines.stop
            self.counts["lines_not_swept"] += len(lines)
            return True
        found = self._joiner.add(lines.start, scores, np.array([background.baseline.threshold()]))
        if lines.stop == ready and not live:
            found = Detections.joined([found, self._joiner.close()])
        self._report(buffer, found)
        self._next_line = lines.stop
        self.counts["lines_swept"] += len(lines)
        return True

    def _report(self, buffer: StreamBuffer, found: Detections) -> None:
        """Log the strongest anomalies, except those whose peak Pixel Mode has flagged too."""
        listed = found.strongest_first()[:MOST_PER_STRIP]
        self.counts["anomalies_not_listed"] += len(found) - len(listed)
        for anomaly in listed:
            evidence = {}
            with suppress(HyperswathError):  # the anomaly's lines may have left the buffer
                evidence = picture_and_spectrum(buffer, anomaly)
                if _flagged_by_pixel_mode(buffer, anomaly.line, anomaly.sample):
                    continue
            self.detection_log.add_anomaly(buffer, anomaly, **evidence)


def _flagged_by_pixel_mode(buffer: StreamBuffer, line: int, sample: int) -> bool:
    scores, model = buffer.pixel_scores(range(line, line + 1), range(sample, sample + 1))
    ((_, period),) = buffer.states.covering(range(line, line + 1))
    record = period.record
    return bool(record and record.model == model and (scores > record.thresholds).any())
