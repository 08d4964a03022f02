"""Scoring with STIM: uploaded tiles, and windows of the buffer against a shared background."""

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

# The most pixels in a live stream's background. After the stream has ended, the background may be
# as large as any tile.
LIVE_PIXELS = 1 << 16
RENEW_S = 60.0  # a live stream's background is fitted again once it is this old


@dataclass(frozen=True, eq=False)
class StimBackground:
    """A STIM baseline, with the lines of the buffer that it was fitted to."""

    baseline: Baseline
    lines: range
    calibration: Calibration  # a new object for each stream and each change of references
    fitted_at: float


class AnomalyScorer:
    def __init__(self, fusion: Fusion, threads: int) -> None:
        self.stim, self.margin = Stim(fusion, threads=threads), Margin(fusion.reach)
        self._background: StimBackground | None = None
        self._fitting = Lock()
        self.of_upload(np.random.default_rng(0).random((16, 16, 8), np.float32))  # loads kernels

    def of_upload(self, cube: Array) -> tuple[Array, Baseline]:
        """Score a cube against its own baseline. Return (lines, samples, 1) and the baseline."""
        scores, baseline = self.stim.score(cube)
        return scores[..., None], baseline

    def of_window(
        self, buffer: StreamBuffer, tile: Tile, threads: int | None = None
    ) -> tuple[Array, StimBackground]:
        """Return a buffer window's (lines, samples, 1) scores, and the background they used."""
        stim = replace(self.stim, threads=threads or self.stim.threads)
        with self._fitting:
            background = self._background = self._background_for(stim, buffer, tile.lines.start)
        baseline, (lines, samples) = background.baseline, tile.inner
        scores, _ = stim.score(tile.calibrated(baseline.used), baseline, lines)
        return scores[:, samples, None], background

    def _background_for(self, stim: Stim, buffer: StreamBuffer, line: int) -> StimBackground:
        """Return a background fitted to the latest lines that have the same references as `line`.

        The previous background is reused where possible, so that the scores of tiles agree.
        """
        (calibration, period), held, start = (
            buffer.calibration_at(line),
            buffer.lines,
            buffer.start,
        )
        most_lines = max(1, min(MAX_PIXELS // start.samples, MAX_BYTES // start.line_bytes))
        live = buffer.end is None
        if live:  # use at most half the buffer, or the oldest lines would be overwritten mid-copy
            most_lines = max(1, min(most_lines, LIVE_PIXELS // start.samples, buffer.capacity // 2))
        lines = overlap(held, period)[-most_lines:]
        if (old := self._background) and old.calibration is calibration:
            recent = time.monotonic() - old.fitted_at < RENEW_S and len(old.baseline.sample)
            if old.lines == lines or (live and recent and len(lines) < 2 * len(old.lines)):
                return old
        cube = buffer.window(lines or range(line, line + 1), range(start.samples), whole=False).cube
        baseline, _ = replace(stim, calibration=calibration, bands=buffer.bands).survey(cube)
        return StimBackground(baseline, lines, calibration, time.monotonic())
