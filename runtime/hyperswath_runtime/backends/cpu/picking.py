"""Picking single pixels out of raw lines, and calibrating them."""

from collections.abc import Sequence

import numpy as np
from numba import types

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.cpu.formulas import screen, validity
from hyperswath_runtime.simd.arrays import address, line_addresses, with_zero_rows
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import LANES
from hyperswath_runtime.simd.memory import (
    STORED_DTYPES,
    Pointer,
    address_of,
    floats_at,
    load,
    on_stack,
    read,
    start_of,
    store,
    viewer,
)
from hyperswath_runtime.simd.vectors import (
    add,
    filled,
    fma,
    largest_lane,
    smallest_lane,
    sum_of_lanes,
)

# How values are stored: their index into STORED_DTYPES, their item size, the bytes from one band to
# the next, the value at which they saturate, and the value to ignore.
Stored = tuple[int, int, int, float, float]
KINDS = {dtype: kind for kind, dtype in enumerate(STORED_DTYPES)}
_one_byte, _two_bytes, _four_bytes, _eight_bytes = (
    viewer(types.CPointer(kind)) for kind in (types.uint8, types.uint16, types.uint32, types.uint64)
)


class PixelPicker:
    """Does what `Calibration.apply` does, for scattered pixels and several times faster."""

    def __init__(self, calibration: Calibration, used: Array) -> None:
        self._calibration, self._used = calibration, np.array(used, np.int64)
        pairs = np.stack(calibration.affine(used), axis=1, dtype=np.float32)
        # (samples or 1, 2, padded bands): the gains, then the offsets
        self.affine = np.ascontiguousarray(with_zero_rows(pairs.T, LANES).T)
        self.sample_stride = self.affine.strides[0] if calibration.samples else 0

    def __call__(self, parts: Sequence[Array], lines: Array, samples: Array) -> Array:
        """Return float32 (pixels, used bands) from consecutive blocks of lines.

        An invalid pixel is NaN in every band. The indices must be inside the blocks.
        """
        first = parts[0]
        saturation, ignore = self._calibration.limits(first.dtype)
        if first.dtype in KINDS and all(part.strides[1:] == first.strides[1:] for part in parts):
            starts = line_addresses(parts)[lines] + samples * first.strides[1]
        else:
            first = _copied(parts, lines, samples)
            starts = address(first) + first.strides[0] * np.arange(len(first))
        # The kernel writes whole registers, so it needs some room after the last pixel.
        room = np.empty(len(starts) * len(self._used) + LANES, np.float32)
        stored = KINDS[first.dtype], first.itemsize, first.strides[-1], saturation, float(ignore)
        pairs = address(self.affine) + self.sample_stride * samples
        _pick(starts, pairs, stored, self._used, room)
        return room[:-LANES].reshape(len(starts), len(self._used))


def _copied(parts: Sequence[Array], lines: Array, samples: Array) -> Array:
    """Return the raw pixels as float32 (pixels, bands)."""
    copy, top = np.empty((len(lines), parts[0].shape[2]), np.float32), 0
    with np.errstate(over="ignore"):
        for part in parts:
            inside = (top <= lines) & (lines < top + len(part))
            copy[inside] = part[lines[inside] - top, samples[inside]]
            top += len(part)
    return copy


@inlined
def _copy_bands(start: int, stride: int, itemsize: int, used: Pointer, bands: int, to: int) -> None:
    """Copy one pixel's used bands, unchanged, to consecutive places from the address `to` on."""
    if itemsize == 1:
        for k in range(bands):
            _one_byte(to)[k] = _one_byte(start + used[k] * stride)[0]
    elif itemsize == 2:
        for k in range(bands):
            _two_bytes(to)[k] = _two_bytes(start + used[k] * stride)[0]
    elif itemsize == 4:
        for k in range(bands):
            _four_bytes(to)[k] = _four_bytes(start + used[k] * stride)[0]
    else:
        for k in range(bands):
            _eight_bytes(to)[k] = _eight_bytes(start + used[k] * stride)[0]


@inlined
def pixel_scratch_size(bands: int) -> int:
    return 2 * (bands + LANES)


@inlined
def pixel_scratch(room: Pointer, bands: int) -> int:
    """Make `pixel_scratch_size` floats ready for `pick_pixel`, and return their address."""
    for k in range(pixel_scratch_size(bands)):
        room[k] = 0
    scratch: int = address_of(room)
    return scratch


@inlined
def pick_pixel(
    start: int, stored: Stored, used: Pointer, bands: int, pair: int, scratch: int, to: int
) -> None:
    """Calibrate the pixel at the address `start`, and write whole registers to the address `to`.

    `pair` is the address of its sample's row of `PixelPicker.affine`.
    """
    kind, itemsize, stride, saturation, ignore = stored
    gains, out, width = floats_at(pair), floats_at(to), -(-bands // LANES) * LANES
    _copy_bands(start, stride, itemsize, used, bands, scratch)
    low = high = total = filled(1, 0.0)
    for k in range(0, bands, LANES):
        values, low, high = screen(read(1, kind, scratch + k * itemsize, 0), low, high, ignore)
        values = fma(values, load(1, gains, k, 0), load(1, gains, width + k, 0))
        store(values, out, k, 0)
        total = add(total, values)
    valid = validity(smallest_lane(low), largest_lane(high), saturation)
    for k in range(bands if np.isnan(valid * sum_of_lanes(total)) else 0):
        out[k] = np.nan


@kernel
def _pick(starts: Array, pairs: Array, stored: Stored, used: Array, spectra: Array) -> None:
    scratch, first = (
        pixel_scratch(on_stack(pixel_scratch_size(len(used))), len(used)),
        address_of(start_of(spectra)),
    )
    for k in range(len(starts)):
        to = first + 4 * k * len(used)
        pick_pixel(starts[k], stored, start_of(used), len(used), pairs[k], scratch, to)
