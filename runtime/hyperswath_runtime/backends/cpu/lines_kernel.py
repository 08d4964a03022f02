"""The kernel that turns raw lines into scores, with one pixel in each SIMD lane.

A piece is up to LANES neighbouring samples of one line. A tile is PARTS pieces, which go through
the network together. Each band and each hidden unit of a piece fills one register, so a BIL line
needs no transposing and LayerNorm needs no shuffles. While the first layer works on one tile, the
next tile's data is prefetched into the cache.

`net` is a NETWORK record (see `packing.py`) and `job` is a JOB record. `wide` and `narrow` are the
first and second hidden layers.
"""

from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.cpu.formulas import gelu, if_valid, norm_scale, screen, validity
from hyperswath_runtime.backends.cpu.packing import network_at
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import LANES, OUTPUTS, PARTS, TILE
from hyperswath_runtime.simd.memory import (
    Pointer,
    convert,
    fetch_add,
    floats_at,
    load,
    longs_at,
    prefetch,
    store,
    viewer,
)
from hyperswath_runtime.simd.vectors import add_outer, filled, fma, multiply, transpose

BLOCK = PARTS * OUTPUTS
# The image is cut into vertical strips this many pieces wide. The kernel goes down all the lines of
# one strip before it starts the next, so that the strip's calibration stays in the cache.
STRIP = 128 // LANES

# A JOB describes the lines to score and where their scores go. `claimed` counts the pieces that
# threads have taken. It is the first field, so the record's address is also the counter's address.
# `starts` points to an array with the address of each line. `kind` is an index into STORED_DTYPES.
# Strides
# are in bytes, and one of the two equals `itemsize`.
JOB = np.dtype(
    [(name, "i8") for name in ("claimed", "starts", "lines", "samples", "scores")]
    + [(name, "i8") for name in ("kind", "itemsize", "sample_stride", "band_stride")]
    + [("saturation", "f4"), ("ignore", "f4")]
)
job_at = viewer(JOB)


@inlined
def _locate(job: Any, piece: int) -> tuple[int, int, int]:
    """Return the piece's line, first sample and number of samples."""
    strip, rest = divmod(piece, STRIP * job.lines)
    line, column = divmod(rest, min(STRIP, -(-job.samples // LANES) - strip * STRIP))
    sample = (strip * STRIP + column) * LANES
    return line, sample, min(LANES, job.samples - sample)


@inlined
def _piece_addresses(net: Any, job: Any, piece: int) -> tuple[int, int, int]:
    """Return the addresses of the piece's first value and calibration, and its sample count."""
    line, sample, count = _locate(job, piece)
    start = longs_at(job.starts)[line] + sample * job.sample_stride
    return start, net.affine + 4 * net.column_step * (sample // LANES), count


@inlined
def _gather(job: Any, bands: int, start: int, count: int, part: Pointer) -> None:
    """Copy a piece's stored values into `part` as float32, with one register per band."""
    if job.sample_stride == job.itemsize:
        convert(job.kind, start, job.band_stride, bands, count, part, 0, LANES)
        return
    whole, rest = divmod(bands, LANES)
    register_bytes, square = LANES * job.itemsize, LANES * LANES
    for lane in range(count):
        pixel, at = start + lane * job.sample_stride, lane * LANES
        convert(job.kind, pixel, register_bytes, whole, LANES, part, at, square)
        if rest:
            convert(
                job.kind, pixel + whole * register_bytes, 0, 1, rest, part, at + whole * square, 0
            )
    for at in range(0, bands * LANES, square):
        store(transpose(load(LANES, part, at, LANES)), part, at, LANES)


@inlined
def _calibrate(net: Any, job: Any, affine: Pointer, part: Pointer) -> Any:
    """Turn a piece's values into the student's centred inputs, and return its `validity`."""
    used, ignore = longs_at(net.used), job.ignore
    low = high = filled(1, 0.0)
    for k in range(net.inputs):
        raw, low, high = screen(load(1, part, used[k] * LANES, 0), low, high, ignore)
        gain, offset = load(1, affine, 2 * k * LANES, 0), load(1, affine, (2 * k + 1) * LANES, 0)
        store(fma(raw, gain, offset), part, k * LANES, 0)
    return validity(low, high, job.saturation)


@inlined
def _dense(
    inputs: Pointer,
    layout: tuple[int, int, int],
    weights: Pointer,
    outputs: Pointer,
    first: int,
    ahead: tuple[int, int],
) -> None:
    """Compute OUTPUTS units of a dense layer for a whole tile, starting at unit `first`.

    `layout` holds the number of inputs, the step between inputs and the step between pieces, in
    floats. `ahead` holds an address to prefetch and the bytes by which it advances with each input.
    A step of 0 turns prefetching off.
    """
    count, row_step, part_step = layout
    at = first * (count + 1)
    sums = add_outer(filled(BLOCK, 0.0), filled(PARTS, 1.0), weights, at)
    for k in range(count):
        if ahead[1]:
            prefetch(ahead[0] + k * ahead[1], 2)
        row = load(PARTS, inputs, k * row_step, part_step)
        sums = add_outer(sums, row, weights, at + (k + 1) * OUTPUTS)
    store(sums, outputs, first * TILE, LANES)


@inlined
def _prefetch_target(net: Any, job: Any, pieces: range, block_index: int) -> tuple[int, int]:
    """Return the address and step of the piece to prefetch during one block of the first layer."""
    if block_index >= len(pieces):
        return 0, 0
    stride = job.band_stride if job.sample_stride == job.itemsize else LANES * job.itemsize
    return _piece_addresses(net, job, pieces.start + block_index)[0], stride


@inlined
def _normalise(net: Any, wide: Pointer) -> Any:
    """Apply LayerNorm and GELU in place, and return LayerNorm's scale factor."""
    squares = filled(PARTS, 0.0)
    for unit in range(net.wide):
        row = load(PARTS, wide, unit * TILE, LANES)
        squares = fma(row, row, squares)
    scale = norm_scale(squares, net.wide)
    gain, shift = floats_at(net.gain), floats_at(net.shift)
    for unit in range(net.wide):
        row = multiply(load(PARTS, wide, unit * TILE, LANES), scale)
        store(gelu(fma(row, gain[unit], shift[unit])), wide, unit * TILE, LANES)
    return scale


@inlined
def _write_scores(
    net: Any, job: Any, pieces: range, narrow: Pointer, factor: Any, row: Pointer
) -> None:
    """Apply the last GELU and the output layer, and write the tile's scores to the job's array."""
    for unit in range(net.narrow):
        store(gelu(load(PARTS, narrow, unit * TILE, LANES)), narrow, unit * TILE, LANES)
    last, scores, classes = floats_at(net.layer3), floats_at(job.scores), net.classes
    for c in range(classes):
        at = c * (net.narrow + 1)
        sums = filled(PARTS, last[at])
        for unit in range(net.narrow):
            sums = fma(load(PARTS, narrow, unit * TILE, LANES), last[at + 1 + unit], sums)
        store(if_valid(sums, factor), row, 0, LANES)
        for piece in pieces:
            line, sample, count = _locate(job, piece)
            to, part = (line * job.samples + sample) * classes + c, piece - pieces.start
            for lane in range(count):
                scores[to + lane * classes] = row[part * LANES + lane]


def scratch_size(bands: int, wide: int, narrow: int) -> int:
    """Return the number of floats of scratch memory that one thread needs."""
    return (bands + LANES + wide + narrow + 2 * OUTPUTS + 1) * TILE + 16


@inlined
def _claim_tile(job_address: int, total: int) -> range:
    """Atomically take the job's next tile, and return the numbers of its pieces."""
    first = fetch_add(longs_at(job_address), PARTS)
    return range(first, min(first + PARTS, total))


@kernel
def score_lines(network: int, job_address: int, scratch: Array) -> None:
    """Score tiles of the JOB at `job_address` until none is left. Threads may share one job."""
    net, job = network_at(network), job_at(job_address)
    part_size = (net.bands + LANES) * LANES
    parts = (np.int64(scratch.ctypes.data) + 63) // 64 * 64
    start = parts + 4 * PARTS * part_size
    wide, start = floats_at(start), start + 4 * (net.wide + OUTPUTS) * TILE
    narrow, row = floats_at(start), floats_at(start + 4 * (net.narrow + OUTPUTS) * TILE)

    total = -(-job.samples // LANES) * job.lines
    pieces = _claim_tile(job_address, total)
    while pieces.start < total:
        following = _claim_tile(job_address, total)
        for index in range(len(pieces)):
            start, affine, count = _piece_addresses(net, job, pieces.start + index)
            part = floats_at(parts + 4 * index * part_size)
            _gather(job, net.bands, start, count, part)
            store(_calibrate(net, job, floats_at(affine), part), row, index * LANES, 0)
        for unit in range(0, net.wide, OUTPUTS):
            ahead = _prefetch_target(net, job, following, unit // OUTPUTS)
            _dense(
                floats_at(parts),
                (net.inputs, LANES, part_size),
                floats_at(net.tile1),
                wide,
                unit,
                ahead,
            )
        factor = multiply(_normalise(net, wide), load(PARTS, row, 0, LANES))
        for unit in range(0, net.narrow, OUTPUTS):
            _dense(wide, (net.wide, TILE, LANES), floats_at(net.tile2), narrow, unit, (0, 0))
        _write_scores(net, job, pieces, narrow, factor, row)
        pieces = following
