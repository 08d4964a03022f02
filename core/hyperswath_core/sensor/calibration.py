"""Converting stored values to the model's units, and deciding which pixels are valid.

An element is one (sample, band) position on the sensor. It is dead if the white reference is not
clearly above the dark one there.
"""

import logging
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.errors import InputError

log = logging.getLogger(__name__)

# Values of this size or more are fill, such as -3.4e38, and would overflow FP32 when squared.
LARGEST_VALUE = 1e12
# An element's span is white minus dark. The element is dead unless its span exceeds both of these
# fractions: the first of its band's median span, and the second of the median over all bands.
MIN_SPAN_OF_BAND, MIN_SPAN_OF_ALL_BANDS = 0.01, 0.001
WHOLE_LINE = slice(None)
# The number of values to calibrate at once, so that they stay in the CPU cache.
STRIP_VALUES = 1 << 17


@dataclass(frozen=True, eq=False)
class Calibration:
    """Converts raw values to `(raw - dark) / (white - dark)`, or without references `raw / scale`.

    With a dark reference alone, the result is `(raw - dark) / scale`.

    A pixel is invalid when all its used bands are zero, or when one of them is not finite, is
    saturated, equals `ignore`, or comes from a dead element. An `ignore` of zero adds nothing to
    the first rule, because single bands of a good pixel may well be zero.
    """

    dark: Array | None = None  # (samples, bands)
    white: Array | None = None
    scale: float = 1.0
    ignore: float | None = None
    saturation: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.scale < np.inf:
            raise InputError(f"The scale must be a number above zero, not {self.scale:g}.")
        if self.saturation is not None and not self.saturation > 0:
            raise InputError(f"The saturation level must be above zero, not {self.saturation:g}.")
        check_white_has_dark(self.dark, self.white)
        shapes = [np.shape(x) for x in (self.dark, self.white) if x is not None]
        if shapes and (len(shapes[0]) != 2 or shapes[0] != shapes[-1]):
            given = " and ".join(map(str, shapes))
            raise InputError(f"Dark and white must both be (samples, bands); they are {given}.")

    @property
    def samples(self) -> int | None:
        """The line width that the references require, or None if there are no references."""
        return None if self.dark is None else len(self.dark)

    @property
    def references(self) -> Array | None:
        """Dark and white as one array, or None. A dark alone gets a white that gives its values."""
        if self.dark is None:
            return None
        return np.stack([self.dark, self.dark + self._span if self.white is None else self.white])

    def check(self, bands: int, used: Array) -> None:
        """Refuse references that do not fit the model, and report dead elements."""
        if self.dark is None:
            return
        if self.dark.shape[1] != bands:
            raise InputError(
                f"The model takes {bands} bands; dark and white have {self.dark.shape[1]}."
            )
        dead = np.isnan(self._span[:, used]).any(1)
        if dead.all():
            raise InputError(
                "At every sample, white is not clearly above dark in some band. Are they swapped, "
                "or is the white saturated?"
            )
        if dead.any():
            log.warning(
                "White is saturated or not clearly above dark at %d samples; they score NaN.",
                dead.sum(),
            )

    @cached_property
    def _span(self) -> Array:
        """White minus dark as (samples, bands), with NaN at dead elements."""
        if self.white is None:
            return np.where(np.isfinite(np.asarray(self.dark)), self.scale, np.nan)
        span = np.asarray(self.white, np.float64) - np.asarray(self.dark, np.float64)
        span[~np.isfinite(span)] = 0
        band_median = np.median(span, axis=0).clip(0)
        min_span = np.maximum(
            MIN_SPAN_OF_BAND * band_median, MIN_SPAN_OF_ALL_BANDS * np.median(band_median)
        )
        return np.where(span > min_span, span, np.nan)

    def affine(self, used: Array) -> tuple[Array, Array]:
        """Return float64 `gain, offset` for `raw * gain + offset`, each (samples or 1, used bands).

        Both are NaN at a dead element. Every back end calibrates with these.
        """
        if self.dark is None:
            return np.full((1, len(used)), 1 / self.scale), np.zeros((1, len(used)))
        gain = 1 / self._span[:, used]
        return gain, self.dark[:, used] * -gain

    def limits(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        """Return the value at which `dtype` saturates, and the value to ignore (NaN for none)."""
        top = np.iinfo(dtype).max if dtype.kind in "iu" else np.inf
        saturation = top if self.saturation is None else min(self.saturation, top)
        ignore = self.ignore if self.ignore and abs(self.ignore) < LARGEST_VALUE else np.nan
        return float(min(saturation, LARGEST_VALUE)), ignore

    def usable(self, raw: Array) -> Array:
        """Return a mask of the stored values that are finite, not saturated and not fill."""
        with np.errstate(over="ignore"):
            return _usable_values(raw.astype(np.float32, copy=False), *self.limits(raw.dtype))

    def apply(self, raw: Array, used: Array, samples: slice | Array = WHOLE_LINE) -> Array:
        """Calibrate the used bands of (..., samples, bands) to float32. Invalid pixels become NaN.

        `samples` says which samples of the line `raw` holds.
        """
        ranges = _band_ranges(used)
        with np.errstate(all="ignore"):
            values = _gather_bands(raw, ranges)
            valid = _valid_pixels(values, *self.limits(raw.dtype))
            valid &= ~self._convert(values, ranges, samples).any(-1)
        values[~valid] = np.nan
        return values

    def apply_by_band(self, raw: Array, bands: Array, samples: slice = WHOLE_LINE) -> Array:
        """Calibrate for display. Unlike in `apply`, a bad value becomes NaN in its own band only.

        `raw` is (lines, samples, bands), and holds only the given `bands` and `samples`.
        """
        values, ranges = np.empty(raw.shape, np.float32), _band_ranges(bands)
        for strip in spans(len(raw), max(1, STRIP_VALUES // max(1, raw[:1].size))):
            part = values[strip]
            with np.errstate(all="ignore"):
                part[...] = raw[strip]
                usable = _usable_values(part, *self.limits(raw.dtype)) & _not_blank(part)[..., None]
                self._convert(part, ranges, samples)
            if not usable.all():
                part[~usable] = np.nan
        return values

    def _convert(self, values: Array, ranges: list[slice], samples: slice | Array) -> Array:
        """Convert stored values to the model's units in place. Return a mask of dead elements."""
        if self.dark is None:
            if self.scale != 1:
                values *= np.float32(1 / self.scale)
            return np.zeros(1, bool)
        gain, offset = (
            each[samples, ranges[0]] if len(ranges) == 1 else _gather_bands(each[samples], ranges)
            for each in self._affine_float32
        )
        values *= gain
        values += offset
        return np.asarray(np.isnan(gain))

    @cached_property
    def _affine_float32(self) -> list[Array]:
        every_band = np.arange(self._span.shape[1])
        return [np.ascontiguousarray(each, np.float32) for each in self.affine(every_band)]


def check_white_has_dark(dark: object, white: object) -> None:
    if dark is None and white is not None:
        raise InputError("A white reference needs a dark one too.")


def _band_ranges(used: Array) -> list[slice]:
    """Group consecutive bands into slices, which NumPy copies several times faster than indices."""
    starts = np.flatnonzero(used[1:] != used[:-1] + 1) + 1
    return [slice(used[a], used[b - 1] + 1) for a, b in pairwise([0, *starts, len(used)])]


def _gather_bands(values: Array, ranges: list[slice]) -> Array:
    out = np.empty(
        (*values.shape[:-1], sum(band_range.stop - band_range.start for band_range in ranges)),
        np.float32,
    )
    return np.concatenate(
        [values[..., band_range] for band_range in ranges], -1, out, casting="unsafe"
    )


def _usable_values(values: Array, saturation: float, ignore: float) -> Array:
    return np.asarray((values > -LARGEST_VALUE) & (values < saturation) & (values != ignore))


def _not_blank(values: Array) -> Array:
    """Return a mask of the pixels with a nonzero band. The middle band usually decides it."""
    filled = values[..., values.shape[-1] // 2] != 0
    return np.asarray(filled if filled.all() else (values != 0).any(-1))


def _valid_pixels(values: Array, saturation: float, ignore: float) -> Array:
    valid = _not_blank(values)
    # The range of the whole array is quick to find, and usually shows that all of it is usable.
    low, high = values.min(initial=0), values.max(initial=0)
    if not (low > -LARGEST_VALUE and high < saturation) or low <= ignore <= high:
        valid &= _usable_values(values, saturation, ignore).all(-1)
    return np.asarray(valid)
