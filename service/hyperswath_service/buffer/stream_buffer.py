"""One stream's latest lines and scores, and windows into them."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.wire import bands_of
from hyperswath_service.buffer.ring import NEVER, LineRing
from hyperswath_service.buffer.tile import Margin, Tile, check_size
from hyperswath_service.refusal import Refusal

MAX_LINES = 1 << 18  # however short they are
SLOT_BYTES = 8  # a ring's note of the line in each slot
REASONS_KEPT = 1000
MISSED = "missed by the service"
NO_MARGIN = Margin()


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


@dataclass(frozen=True, eq=False)
class BufferedScores:
    """One model's. Those of the model before are dropped, since their classes may differ."""

    model: str
    ring: LineRing


class StreamBuffer:
    """Only the follower's thread writes. It replaces lists whole, so readers need no lock."""

    def __init__(self, start: wire.Start, classes: int, memory: Array, number: int) -> None:
        self.start, self.memory, self.number = start, memory, number
        self.bands = bands_of(start)
        per_line = start.line_bytes + 4 * start.samples * classes + 2 * SLOT_BYTES
        self.capacity = min(len(memory) // per_line, MAX_LINES)
        self.raw: LineRing | None = None
        self.scores: BufferedScores | None = None
        self.end: int | None = None  # one past the last line, once the stream has ended
        self.reasons: deque[tuple[range, str]] = deque(maxlen=REASONS_KEPT)
        # Each with the first line that it holds for.
        self._calibrations = [
            (0, Calibration(None, None, start.scale, start.ignore, start.saturation))
        ]

    @property
    def lines(self) -> range:
        """From the oldest line held to the newest."""
        return range(self.raw.first, self.raw.stop) if self.raw else range(0)

    def add_lines(self, first: int, cube: Array) -> None:
        if self.capacity:
            self.raw = self.raw or LineRing(self.memory, cube, self.capacity, first)
            self.raw.write(first, cube)

    def add_scores(self, first: int, scores: Array, model: str) -> None:
        if self.raw and not (self.scores and self.scores.model == model):
            if self.scores:
                self.scores.ring.give_up()
            rest = self.memory[self.raw.nbytes :]
            room = min(self.capacity, len(rest) // (scores[0].nbytes + SLOT_BYTES))
            self.scores = (
                BufferedScores(model, LineRing(rest, scores, room, first)) if room else None
            )
        if self.scores:
            self.scores.ring.write(first, scores)

    def give_up(self) -> None:
        """Before its memory goes to the next stream."""
        for ring in (self.raw, self.scores and self.scores.ring):
            if ring:
                ring.give_up()

    def set_references(self, references: Array, since: int) -> None:
        latest = self._calibrations[-1][1]
        if latest.dark is not None and latest.white is not None:
            known = np.stack([latest.dark, latest.white])
            if np.array_equal(known, references, equal_nan=True):
                return
        kept = [
            (era.start, calibration)
            for calibration, era in self.calibrations()
            if era.start < since and era.stop > self.lines.start
        ]
        dark, white = references
        self._calibrations = [
            *kept,
            (since if kept else 0, replace(latest, dark=dark, white=white)),
        ]

    def calibrations(self) -> list[tuple[Calibration, range]]:
        """Those that the runtime has used, each with the lines that it holds for."""
        starts, used = zip(*self._calibrations, strict=True)
        return list(zip(used, map(range, starts, [*starts[1:], NEVER]), strict=True))

    def calibration_at(self, line: int) -> tuple[Calibration, range]:
        for calibration, era in self.calibrations():
            if line in era:
                return calibration, era
        raise self._left(line)

    def gaps(self, lines: range) -> list[tuple[range, str]]:
        missing = self.raw.missing(lines) if self.raw else []
        reasons = list(self.reasons) if missing else []
        starts, stops = np.array([(at.start, at.stop) for at, _ in reasons]).reshape(-1, 2).T

        def reason(gap: range) -> str:
            named = np.flatnonzero((starts < gap.stop) & (stops > gap.start)).tolist()
            return ", ".join(dict.fromkeys(reasons[k][1] for k in named)) or MISSED

        return [(gap, reason(gap)) for gap in missing[-REASONS_KEPT:]]

    def size_of(self, lines: range, samples: range, margin: Margin) -> int:
        """The most bytes that a window takes with its margin. One over the limit is refused."""
        pixel_bytes = self.start.line_bytes // self.start.samples
        check_size(len(lines), len(samples), pixel_bytes)
        width = min(len(margin.around(samples)), self.start.samples)
        return min(len(margin.around(lines)) * width * pixel_bytes, len(self.memory))

    def window(
        self, lines: range, samples: range, margin: Margin = NO_MARGIN, whole: bool = True
    ) -> Tile:
        """A copy. Lines of the margin that are missing, or have other references, are blank.

        Unless the window has to be `whole`, the same goes for its own lines.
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
            raise self._left(min(lines.start, ring.first - 1))
        if not ring or (self.end is None and down.stop > ring.stop):
            raise Refusal(
                "not_yet",
                f"This needs the lines up to {down.stop - 1}, which is not there yet; "
                f"{self._extent()}.",
            )
        calibration, era = self.calibration_at(lines.start)
        gaps = self.gaps(lines) if whole else []
        cube = ring.read(down, slice(across.start, across.stop))
        if ring.has_lost(down):
            raise self._left(down.start)
        if gaps:
            gap, reason = gaps[0]
            raise Refusal(
                "gap", f"The window crosses a gap at lines {gap[0]} to {gap[-1]} ({reason})."
            )
        if whole and lines.stop > era.stop:
            raise Refusal("gap", f"The window crosses a change of references at line {era.stop}.")
        cube[: max(0, era.start - down.start)] = cube[era.stop - down.start :] = 0
        return Tile(cube, lines, samples, (down.start, across.start), calibration, self.bands)

    def pixel_scores(self, lines: range, samples: range) -> tuple[Array, str]:
        """Pixel Mode's, NaN in lines that have none, and the id of the model that gave them."""
        if not (scores := self.scores) or lines.stop > max(scores.ring.stop, self.end or 0):
            raise Refusal("not_yet", f"Line {lines.stop - 1} has not been scored yet.")
        values = scores.ring.read(lines, slice(samples.start, samples.stop), blank=np.nan)
        if lines.start < scores.ring.first:
            raise Refusal("left_buffer", f"The scores of line {lines.start} are no longer held.")
        return values, scores.model

    def _extent(self) -> str:
        held = self.lines
        return f"the buffer holds lines {held[0]} to {held[-1]}" if held else "the buffer is empty"

    def _left(self, line: int) -> Refusal:
        early = self.raw and line < self.raw.origin
        how = "came before the buffer began" if early else "has left the buffer"
        return Refusal("left_buffer", f"This needs line {line}, which {how}; {self._extent()}.")
