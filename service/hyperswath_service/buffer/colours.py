"""Colour pictures of the buffer. They all take their exposure from a sample of the whole buffer."""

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
    """Return a PNG that is transparent where no pixel is valid, and past the stream's edges."""
    held, width = buffer.lines, buffer.start.samples
    # The exposure is measured on lines whose numbers are multiples of a power of two. The sample
    # then changes little as the buffer moves on, so the exposure does not flicker.
    step = 1 << (len(held) // METERED_LINES).bit_length()
    across = range(0, width, -(-width // METERED_SAMPLES))
    metered = _rgb_values(buffer, range(held.start + -held.start % step, held.stop, step), across)
    metered = metered[np.isfinite(metered).all(-1)]

    inside = overlap(samples, range(width))
    values = np.full((len(lines), len(samples), 3), np.nan, np.float32)
    left = inside.start - samples.start
    values[:, left : left + len(inside)] = _rgb_values(buffer, lines, inside)
    valid = np.isfinite(values).all(-1, keepdims=True)
    metered = metered if len(metered) else np.nan_to_num(values).reshape(-1, 3)

    black, white = np.percentile(metered, (BLACK_PERCENT, WHITE_PERCENT), 0).astype(np.float32)
    # Half of the stretch is common to the three bands, which keeps the hues believable.
    black, white = black / 2, HEADROOM * (white + white.mean()) / 2
    levels = (np.nan_to_num(values) - black) / np.maximum(white - black, np.float32(1e-20))
    pixels = 255 * np.concatenate([levels.clip(0, 1) ** GAMMA * valid, valid], -1)
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "png", **QUICK_PNG)
    return file.getvalue()


def _rgb_values(buffer: StreamBuffer, lines: range, samples: range) -> Array:
    """Return calibrated red, green and blue, with NaN where a pixel is invalid or not held."""
    values = np.full((len(lines), len(samples), 3), np.nan, np.float32)
    if not (ring := buffer.raw):
        return values
    bands, across = _rgb_bands(buffer), slice(samples.start, samples.stop, samples.step)
    raw, numbers = ring.read(lines, across, bands), np.array(lines)
    for calibration, period in buffer.calibrations():
        rows = (numbers >= max(ring.first, period.start)) & (numbers < min(ring.stop, period.stop))
        values[rows] = calibration.apply_by_band(raw[rows], bands, across)
    return values


def _rgb_bands(buffer: StreamBuffer) -> Array:
    good = buffer.bands.good
    used = np.arange(buffer.start.bands) if good is None or not good.any() else np.flatnonzero(good)
    return colour_bands(buffer.bands, used)
