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
    address_of,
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

KINDS = {dtype: kind for kind, dtype in enumerate(STORED_DTYPES)}
_one_byte, _two_bytes, _four_bytes, _eight_bytes = (
    viewer(types.CPointer(kind)) for kind in (types.uint8, types.uint16, types.uint32, types.uint64)
)


class PixelPicker:
    """Does what `Calibration.apply` does, for scattered pixels and several times faster."""

    def __init__(self, calibration: Calibration, used: Array) -> None:
        self._calibration, self._used = calibration, np.array(used, np.int64)
        pairs = np.stack(calibration.affine(used), axis=1, dtype=np.float32)
        self._affine = np.ascontiguousarray(with_zero_rows(pairs.T, LANES).T)  # (samples, 2, bands)

    def __call__(self, parts: Sequence[Array], lines: Array, samples: Array) -> Array:
        """Return float32 (pixels, used bands) from consecutive blocks of lines.

        An invalid pixel is NaN in every band. The indices must be inside the blocks.
        """
        first = parts[0]
        limits = self._calibration.limits(first.dtype)
        if first.dtype in KINDS and all(part.strides[1:] == first.strides[1:] for part in parts):
            starts = line_addresses(parts)[lines] + samples * first.strides[1]
        else:
            first = _copied(parts, lines, samples)
            starts = address(first) + first.strides[0] * np.arange(len(first))
        # The kernel writes whole registers, so it needs some room after the last pixel.
        room = np.empty(len(starts) * len(self._used) + LANES, np.float32)
        stored = KINDS[first.dtype], first.itemsize, first.strides[-1]
        _pick(starts, samples.astype(np.int64), stored, limits, self._used, self._affine, room)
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
def _copy_bands(start: int, stride: int, itemsize: int, used: Array, to: int) -> None:
    """Copy one pixel's used bands, unchanged, to consecutive places from the address `to` on."""
    if itemsize == 1:
        for k in range(len(used)):
            _one_byte(to)[k] = _one_byte(start + used[k] * stride)[0]
    elif itemsize == 2:
        for k in range(len(used)):
            _two_bytes(to)[k] = _two_bytes(start + used[k] * stride)[0]
    elif itemsize == 4:
        for k in range(len(used)):
            _four_bytes(to)[k] = _four_bytes(start + used[k] * stride)[0]
    else:
        for k in range(len(used)):
            _eight_bytes(to)[k] = _eight_bytes(start + used[k] * stride)[0]


@kernel
def _pick(
    starts: Array,
    samples: Array,
    stored: tuple[int, int, int],
    limits: tuple[float, float],
    used: Array,
    affine: Array,
    spectra: Array,
) -> None:
    """Calibrate the pixels at the addresses `starts` into the flat array `spectra`.

    `stored` holds their kind, their item size, and the bytes from one band to the next.
    """
    (kind, itemsize, stride), bands, width = stored, len(used), affine.shape[2]
    pairs, out, raw = start_of(affine), start_of(spectra), on_stack(2 * width)
    for k in range(2 * width):
        raw[k] = 0
    copy = address_of(raw)
    for pixel in range(len(starts)):
        _copy_bands(starts[pixel], stride, itemsize, used, copy)
        pair = 2 * width * samples[pixel] if len(affine) > 1 else 0
        low = high = total = filled(1, 0.0)
        for k in range(0, bands, LANES):
            values, low, high = screen(read(1, kind, copy + k * itemsize, 0), low, high, limits[1])
            values = fma(values, load(1, pairs, pair + k, 0), load(1, pairs, pair + width + k, 0))
            store(values, out, pixel * bands + k, 0)
            total = add(total, values)
        valid = validity(smallest_lane(low), largest_lane(high), limits[0])
        if np.isnan(valid * sum_of_lanes(total)):
            spectra[pixel * bands : (pixel + 1) * bands] = np.nan
