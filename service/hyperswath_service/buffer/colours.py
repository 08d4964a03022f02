"""Colour pictures of the buffer, all under one exposure."""

import io
import zlib
from typing import Any

import numpy as np
from PIL import Image

from hyperswath_core.arrays import Array
from hyperswath_runtime.detections.quicklook import colour_bands
from hyperswath_service.buffer.stream_buffer import StreamBuffer, overlap

METERED_LINES, METERED_SAMPLES = 48, 128
BLACK_PERCENT, WHITE_PERCENT, HEADROOM, GAMMA = 1, 99, 1.3, 0.7
QUICK_PNG: dict[str, Any] = {"compress_level": 1, "compress_type": zlib.Z_RLE}


def picture(buffer: StreamBuffer, lines: range, samples: range) -> bytes:
    """A PNG that is clear wherever there is no valid pixel, past the stream's edges too."""
    held, width = buffer.lines, buffer.start.samples
    # Metered lines are multiples of a power of two, so that the exposure does not flicker.
    step = 1 << (len(held) // METERED_LINES).bit_length()
    across = range(0, width, -(-width // METERED_SAMPLES))
    known = _values(buffer, range(held.start + -held.start % step, held.stop, step), across)
    known = known[np.isfinite(known).all(-1)]

    inside = overlap(samples, range(width))
    values = np.full((len(lines), len(samples), 3), np.nan, np.float32)
    left = inside.start - samples.start
    values[:, left : left + len(inside)] = _values(buffer, lines, inside)
    valid = np.isfinite(values).all(-1, keepdims=True)
    known = known if len(known) else np.nan_to_num(values).reshape(-1, 3)

    black, white = np.percentile(known, (BLACK_PERCENT, WHITE_PERCENT), 0).astype(np.float32)
    # Half of the stretch is common to the three bands, which keeps the hues believable.
    black, white = black / 2, HEADROOM * (white + white.mean()) / 2
    levels = (np.nan_to_num(values) - black) / np.maximum(white - black, np.float32(1e-20))
    pixels = 255 * np.concatenate([levels.clip(0, 1) ** GAMMA * valid, valid], -1)
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "png", **QUICK_PNG)
    return file.getvalue()


def _values(buffer: StreamBuffer, lines: range, samples: range) -> Array:
    """Calibrated red, green and blue; NaN where a pixel is not valid or not held."""
    values = np.full((len(lines), len(samples), 3), np.nan, np.float32)
    if not (ring := buffer.raw):
        return values
    bands, across = _bands(buffer), slice(samples.start, samples.stop, samples.step)
    raw, numbers = ring.read(lines, across, bands), np.array(lines)
    for calibration, era in buffer.calibrations():
        rows = (numbers >= max(ring.first, era.start)) & (numbers < min(ring.stop, era.stop))
        values[rows] = calibration.apply_by_band(raw[rows], bands, across)
    return values


def _bands(buffer: StreamBuffer) -> Array:
    good = buffer.bands.good
    used = np.arange(buffer.start.bands) if good is None or not good.any() else np.flatnonzero(good)
    return colour_bands(buffer.bands, used)
