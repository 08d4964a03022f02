"""The buffer of one stream's latest lines and scores, from which readers copy windows."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.wire import bands_of
from hyperswath_service.buffer.ring import NEVER, LineRing
from hyperswath_service.buffer.states import Period, StateHistory
from hyperswath_service.buffer.tile import Margin, Tile, check_size
from hyperswath_service.refusal import Refusal

MAX_LINES = 1 << 18  # the most lines that are buffered, however short they are
SLOT_BYTES = 8  # a ring stores the number of the line in each slot
REASONS_KEPT = 1000
MISSED = "missed by the service"
NO_MARGIN = Margin()


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


@dataclass(frozen=True, eq=False)
class BufferedScores:
    """The Pixel Mode scores of one model.

    When the model changes, the earlier scores are dropped, since their classes may differ.
    """

    model: str
    ring: LineRing


class StreamBuffer:
    """One stream's latest raw lines, Pixel Mode scores, calibrations and states.

    Only the follower's thread writes. It replaces a list instead of changing it, so readers need no
    lock. `number` counts the streams that the service has seen, whatever their names.
    """

    def __init__(self, start: wire.Start, classes: int, memory: Array, number: int) -> None:
        self.start, self.memory, self.number = start, memory, number
        self.bands = bands_of(start)
        per_line = start.line_bytes + 4 * start.samples * classes + 2 * SLOT_BYTES
        self.capacity = min(len(memory) // per_line, MAX_LINES)
        self.raw: LineRing | None = None
        self.scores: BufferedScores | None = None
        self.states = StateHistory()
        self.end: int | None = None  # one past the last line, once the stream has ended
        # The gaps that the runtime has reported, each with its reason.
        self.reasons: deque[tuple[range, str]] = deque(maxlen=REASONS_KEPT)
        # Pairs of a first line and the calibration that applies from that line on.
        self._calibrations = [
            (0, Calibration(None, None, start.scale, start.ignore, start.saturation))
        ]

    @property
    def lines(self) -> range:
        """The range from the oldest line in the buffer to the newest."""
        return range(self.raw.first, self.raw.stop) if self.raw else range(0)

    def add_lines(self, first: int, cube: Array) -> None:
        if self.capacity:
            self.raw = self.raw or LineRing(self.memory, cube, self.capacity, first)
            self.raw.write(first, cube)

    def add_scores(self, first: int, scores: Array, model: str) -> None:
        if self.raw and not (self.scores and self.scores.model == model):
            if self.scores:
                self.scores.ring.invalidate()
            rest = self.memory[self.raw.nbytes :]
            room = min(self.capacity, len(rest) // (scores[0].nbytes + SLOT_BYTES))
            self.scores = (
                BufferedScores(model, LineRing(rest, scores, room, first)) if room else None
            )
        if self.scores:
            self.scores.ring.write(first, scores)

    def add_period(self, period: Period) -> None:
        self.states = self.states.with_newest(period, self.lines.start)

    def invalidate(self) -> None:
        """Mark every line as lost. Call this before the memory is handed to the next stream."""
        for ring in (self.raw, self.scores and self.scores.ring):
            if ring:
                ring.invalidate()

    def set_references(self, references: Array, since: int) -> None:
        """Apply these dark and white references from line `since` on, unless they are not new."""
        latest = self._calibrations[-1][1]
        known = latest.references
        if known is not None and np.array_equal(known, references, equal_nan=True):
            return
        kept = [
            (period.start, calibration)
            for calibration, period in self.calibrations()
            if period.start < since and period.stop > self.lines.start
        ]
        dark, white = references
        self._calibrations = [
            *kept,
            (since if kept else 0, replace(latest, dark=dark, white=white)),
        ]

    def calibrations(self) -> list[tuple[Calibration, range]]:
        """Return each calibration that the runtime has used, with its period (a range of lines)."""
        starts, used = zip(*self._calibrations, strict=True)
        return list(zip(used, map(range, starts, [*starts[1:], NEVER]), strict=True))

    def calibration_at(self, line: int) -> tuple[Calibration, range]:
        for calibration, period in self.calibrations():
            if line in period:
                return calibration, period
        raise self._left_buffer_refusal(line)

    def gaps(self, lines: range) -> list[tuple[range, str]]:
        """Return the ranges of these lines that are missing, each with its reason."""
        missing = self.raw.missing(lines) if self.raw else []
        reasons = list(self.reasons) if missing else []
        starts, stops = np.array([(at.start, at.stop) for at, _ in reasons]).reshape(-1, 2).T

        def reason(gap: range) -> str:
            overlapping = np.flatnonzero((starts < gap.stop) & (stops > gap.start)).tolist()
            return ", ".join(dict.fromkeys(reasons[k][1] for k in overlapping)) or MISSED

        return [(gap, reason(gap)) for gap in missing[-REASONS_KEPT:]]

    def size_of(self, lines: range, samples: range, margin: Margin) -> int:
        """Return the most bytes that a window and its margin take. Refuse one that is too large."""
        pixel_bytes = self.start.line_bytes // self.start.samples
        check_size(len(lines), len(samples), pixel_bytes)
        width = min(len(margin.around(samples)), self.start.samples)
        return min(len(margin.around(lines)) * width * pixel_bytes, len(self.memory))

    def window(
        self, lines: range, samples: range, margin: Margin = NO_MARGIN, whole: bool = True
    ) -> Tile:
        """Copy a window and its margin out of the buffer, or raise a Refusal that says why not.

        Margin lines are zero if they are missing or have other references than the window's first
        line. Such lines in the window itself cause a refusal if `whole` is true, and are zero
        otherwise.
        """
        ring, width = self.raw, self.start.samples
        self.size_of(lines, samples, margin)
        if samples.stop > width or not samples:
            raise Refusal("outside", f"The stream's lines have samples 0 to {width - 1}.")
        if self.end is not None and lines.stop > self.end:
            raise Refusal("outside", f"The stream has ended, after {self.end} lines.")
        down, across = (margin.around(span) for span in (lines, samples))
        if self.end is not None:
            down = range(down.start, min(down.stop, self.end))
        if ring and (ring.has_lost(down) or (whole and lines.start < ring.origin)):
            raise self._left_buffer_refusal(min(lines.start, ring.first - 1))
        if not ring or (self.end is None and down.stop > ring.stop):
            raise Refusal(
                "not_yet",
                f"This needs the lines up to {down.stop - 1}, which is not there yet; "
                f"{self._describe_extent()}.",
            )
        calibration, period = self.calibration_at(lines.start)
        gaps = self.gaps(lines) if whole else []
        cube = ring.read(down, slice(across.start, across.stop))
        if ring.has_lost(down):
            raise self._left_buffer_refusal(down.start)
        if gaps:
            gap, reason = gaps[0]
            raise Refusal(
                "gap", f"The window crosses a gap at lines {gap[0]} to {gap[-1]} ({reason})."
            )
        if whole and lines.stop > period.stop:
            raise Refusal(
                "gap", f"The window crosses a change of references at line {period.stop}."
            )
        cube[: max(0, period.start - down.start)] = cube[period.stop - down.start :] = 0
        return Tile(
            cube, lines, samples, (down.start, across.start), calibration, self.bands, self.states
        )

    def pixel_scores(self, lines: range, samples: range) -> tuple[Array, str]:
        """Return Pixel Mode's scores and the id of their model. Lines with no scores are NaN."""
        if not (scores := self.scores) or lines.stop > max(scores.ring.stop, self.end or 0):
            raise Refusal("not_yet", f"Line {lines.stop - 1} has not been scored yet.")
        values = scores.ring.read(lines, slice(samples.start, samples.stop), blank=np.nan)
        if lines.start < scores.ring.first:
            raise Refusal("left_buffer", f"The scores of line {lines.start} are no longer held.")
        return values, scores.model

    def _describe_extent(self) -> str:
        held = self.lines
        return f"the buffer holds lines {held[0]} to {held[-1]}" if held else "the buffer is empty"

    def _left_buffer_refusal(self, line: int) -> Refusal:
        early = self.raw and line < self.raw.origin
        how = "came before the buffer began" if early else "has left the buffer"
        return Refusal(
            "left_buffer", f"This needs line {line}, which {how}; {self._describe_extent()}."
        )
