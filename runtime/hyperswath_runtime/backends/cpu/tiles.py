"""Reading a tile of raw pixels, and turning it into the student's centred inputs.

A tile is up to TILE neighbouring samples of one line, with one pixel in each SIMD lane. Each band
fills PARTS registers, so a BIL line needs no transposing.

`net` is a NETWORK record (see `packing.py`) and `job` is a JOB record.
"""

from typing import Any

import numpy as np

from hyperswath_runtime.backends.cpu.formulas import screen
from hyperswath_runtime.simd.jit import inlined
from hyperswath_runtime.simd.machine import LANES, PARTS, TILE
from hyperswath_runtime.simd.memory import (
    STORED_DTYPES,
    Pointer,
    convert,
    floats_at,
    load,
    longs_at,
    read,
    store,
    viewer,
)
from hyperswath_runtime.simd.vectors import fma, subtract, transpose

UINT16, FLOAT32 = (STORED_DTYPES.index(np.dtype(name)) for name in ("u2", "f4"))

# A JOB describes the lines to score and where their scores go. `claimed` counts the runs that
# threads have taken. It is the first field, so the record's address is also the counter's address.
# `starts` points to an array with the address of each line. `kind` is an index into STORED_DTYPES.
# `candidates` is the address of a CANDIDATES record, or 0. Strides are in bytes, and one of the two
# equals `itemsize`.
JOB = np.dtype(
    [(name, "i8") for name in ("claimed", "starts", "lines", "samples", "scores", "candidates")]
    + [(name, "i8") for name in ("kind", "itemsize", "sample_stride", "band_stride")]
    + [("saturation", "f4"), ("ignore", "f4")]
)
job_at = viewer(JOB)
# A tile's values: their kind, their address, and the bytes from one band to the next.
Source = tuple[int, int, int]


@inlined
def tile_start(job: Any, line: int, sample: int) -> int:
    """Return the address of the first value of the tile that begins at this pixel."""
    start: int = longs_at(job.starts)[line] + sample * job.sample_stride
    return start


@inlined
def tile_source(job: Any, bands: int, start: int, count: int, copy: int) -> Source:
    """Return where `calibrate` finds the values of the `count` pixels at the address `start`.

    The two usual types are read straight from a BIL line. Others are copied to the address `copy`.
    """
    if job.sample_stride == job.itemsize and count == TILE and job.kind in (UINT16, FLOAT32):
        return job.kind, start, job.band_stride
    for at in range(0, count, LANES):
        lanes = min(LANES, count - at)
        _copy_part(job, bands, start + at * job.sample_stride, lanes, floats_at(copy), at)
    return FLOAT32, copy, 4 * TILE


@inlined
def _copy_part(job: Any, bands: int, start: int, count: int, inputs: Pointer, at: int) -> None:
    """Copy up to LANES pixels into one register of each band, as float32."""
    if job.sample_stride == job.itemsize:
        convert(job.kind, start, job.band_stride, bands, count, inputs, at, TILE)
        return
    whole = bands // LANES * LANES if count == LANES else 0
    for band in range(0, whole, LANES):
        square = read(LANES, job.kind, start + band * job.itemsize, job.sample_stride)
        store(transpose(square), inputs, at + band * TILE, TILE)
    for band in range(whole, bands, LANES):  # the squares that reach past the last band or pixel
        first, to = start + band * job.itemsize, at + band * TILE
        convert(
            job.kind, first, job.sample_stride, count, min(LANES, bands - band), inputs, to, TILE
        )
        store(transpose(load(LANES, inputs, to, TILE)), inputs, to, TILE)


@inlined
def calibrate(
    net: Any, job: Any, source: Source, affine: Pointer, bands: range, inputs: Pointer, seen: Any
) -> Any:
    """Write the centred inputs for some of the used bands, and return the updated `seen`.

    `seen` is the lowest and the highest raw value so far, for each pixel.
    """
    kind, start, stride = source
    if kind == UINT16:  # each branch is compiled for its one type
        return _calibrate(net, job, (UINT16, start, stride), affine, bands, inputs, seen)
    return _calibrate(net, job, (FLOAT32, start, stride), affine, bands, inputs, seen)


@inlined
def _calibrate(
    net: Any, job: Any, source: Source, affine: Pointer, bands: range, inputs: Pointer, seen: Any
) -> Any:
    (kind, start, stride), (low, high) = source, seen
    used, mean, ignore = longs_at(net.used), floats_at(net.mean), job.ignore
    register_bytes = LANES * (2 if kind == UINT16 else 4)
    for k in range(bands.start, bands.stop):
        raw = read(PARTS, kind, start + used[k] * stride, register_bytes)
        raw, low, high = screen(raw, low, high, ignore)
        gain = load(PARTS, affine, 2 * k * TILE, LANES)
        offset = load(PARTS, affine, (2 * k + 1) * TILE, LANES)
        store(subtract(fma(raw, gain, offset), mean[k]), inputs, (k - bands.start) * TILE, LANES)
    return low, high
