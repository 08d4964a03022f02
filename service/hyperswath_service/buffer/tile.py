"""A tile: a rectangle of pixels to be scored, with the margin of neighbours that scoring needs."""

from dataclasses import dataclass

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import STRIP_VALUES, Calibration
from hyperswath_service.buffer.states import StateHistory
from hyperswath_service.refusal import Refusal

MAX_BYTES, MAX_PIXELS = 128 << 20, 1 << 20
UNKNOWN_BANDS = Bands()


@dataclass(frozen=True)
class Margin:
    """The neighbours that a scorer needs around the pixels that it scores.

    The scorer divides the image into square cells of `stride` pixels a side. A pixel's score
    depends on everything within `reach` pixels of its cell.
    """

    reach: int = 0
    stride: int = 1

    def around(self, span: range) -> range:
        """Return `span` widened by the margin.

        The result starts on a cell boundary, so that the cells lie as they do in the whole stream.
        """
        first = span.start - span.start % self.stride - self.reach
        stop = span.stop + -span.stop % self.stride + self.reach
        return range(max(0, first - first % self.stride), stop)


@dataclass(frozen=True, eq=False)
class Tile:
    cube: Array  # as stored, margins included
    lines: range  # the lines that were asked for, numbered as in the stream
    samples: range
    corner: tuple[int, int] = (0, 0)  # the line and sample of cube[0, 0]
    calibration: Calibration | None = None  # covers whole lines; None if the cube needs none
    bands: Bands = UNKNOWN_BANDS
    states: StateHistory | None = None  # None if the tile is not from a stream

    @classmethod
    def of(cls, cube: Array) -> "Tile":
        """Wrap a cube that has no margin and needs no calibration, such as an upload."""
        return cls(cube, range(cube.shape[0]), range(cube.shape[1]))

    @property
    def inner(self) -> tuple[slice, slice]:
        """The part of the cube that was asked for."""
        (top, left), lines, samples = self.corner, self.lines, self.samples
        return (
            slice(lines.start - top, lines.stop - top),
            slice(samples.start - left, samples.stop - left),
        )

    def calibrated(self, used: Array) -> Array:
        """Return the cube in the model's units. Only the `used` bands are sure to be right."""
        if self.calibration is None:
            return self.cube
        values = np.zeros(self.cube.shape, np.float32)
        bands = used if len(used) < self.cube.shape[2] else slice(None)
        for strip in spans(len(values), max(1, STRIP_VALUES // values[0].size)):
            values[strip, :, bands] = self.calibration.apply(self.cube[strip], used, self._across)
        return values

    def by_band(self) -> Array:
        """Return the inner part as calibrated float32. A bad value is NaN only in its own band."""
        raw, across = self.cube[self.inner], slice(self.samples.start, self.samples.stop)
        calibration = self.calibration or Calibration()
        return calibration.apply_by_band(raw, np.arange(raw.shape[2]), across)

    @property
    def _across(self) -> slice:
        return slice(self.corner[1], self.corner[1] + self.cube.shape[1])


def check_size(lines: int, samples: int, pixel_bytes: int) -> None:
    if lines * samples > MAX_PIXELS or lines * samples * pixel_bytes > MAX_BYTES:
        raise Refusal(
            "too_large",
            f"A tile of {lines:,} x {samples:,} pixels of {pixel_bytes:,} bytes is over the limit "
            f"of {MAX_PIXELS:,} pixels and {MAX_BYTES >> 20} MiB.",
        )
