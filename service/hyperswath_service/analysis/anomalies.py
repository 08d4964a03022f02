"""STIM on uploaded tiles, and on windows against a background that they share."""

import time
from dataclasses import dataclass, replace
from threading import Lock

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.stim.baseline import Baseline
from hyperswath_runtime.stim.fusion import Fusion
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_service.buffer.stream_buffer import StreamBuffer, overlap
from hyperswath_service.buffer.tile import MAX_BYTES, MAX_PIXELS, Margin, Tile

LIVE_PIXELS = 1 << 16  # of background; once a stream has ended, as many as a tile may have
RENEW_S = 60.0


@dataclass(frozen=True, eq=False)
class StimBackground:
    baseline: Baseline
    lines: range
    calibration: Calibration  # each stream and change of references has its own
    fitted: float


class AnomalyScorer:
    def __init__(self, fusion: Fusion, threads: int) -> None:
        self.stim, self.margin = Stim(fusion, threads=threads), Margin(fusion.reach)
        self._background: StimBackground | None = None
        self._fitting = Lock()
        self.of_upload(np.random.default_rng(0).random((16, 16, 8), np.float32))  # loads kernels

    def of_upload(self, cube: Array) -> tuple[Array, Baseline]:
        """(lines, samples, 1), against the tile's own statistics."""
        scores, baseline = self.stim.score(cube)
        return scores[..., None], baseline

    def of_window(
        self, buffer: StreamBuffer, tile: Tile, threads: int | None = None
    ) -> tuple[Array, StimBackground]:
        stim = replace(self.stim, threads=threads or self.stim.threads)
        with self._fitting:
            background = self._background = self._renewed(stim, buffer, tile.lines.start)
        baseline, (lines, samples) = background.baseline, tile.inner
        scores, _ = stim.score(tile.calibrated(baseline.used), baseline, lines)
        return scores[:, samples, None], background

    def _renewed(self, stim: Stim, buffer: StreamBuffer, line: int) -> StimBackground:
        """Of the latest lines with that line's references. It changes seldom, so tiles agree."""
        (calibration, era), held, start = buffer.calibration_at(line), buffer.lines, buffer.start
        most = max(1, min(MAX_PIXELS // start.samples, MAX_BYTES // start.line_bytes))
        live = buffer.end is None
        if live:  # the oldest lines would be overwritten while they are copied
            most = max(1, min(most, LIVE_PIXELS // start.samples, buffer.capacity // 2))
        lines = overlap(held, era)[-most:]
        if (old := self._background) and old.calibration is calibration:
            recent = time.monotonic() - old.fitted < RENEW_S and len(old.baseline.sample)
            if old.lines == lines or (live and recent and len(lines) < 2 * len(old.lines)):
                return old
        cube = buffer.window(lines or range(line, line + 1), range(start.samples), whole=False).cube
        baseline, _ = replace(stim, calibration=calibration, bands=buffer.bands).survey(cube)
        return StimBackground(baseline, lines, calibration, time.monotonic())
