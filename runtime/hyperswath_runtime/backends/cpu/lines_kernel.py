"""Raw lines to scores, a tile at a time, with a pixel in each lane.

A piece is up to LANES neighbouring samples of one line, and a tile is PARTS pieces. Each band and
each hidden unit of a piece fills one register, so a BIL line needs no transposing and LayerNorm
no shuffles. While a tile is in the first layer, the next one's data is fetched into the cache.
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
# Pieces are taken down strips this many pieces wide, so that a strip's calibration stays in cache.
STRIP = 128 // LANES

# `claimed` is first, so the record's address is that counter's. `starts` points to one address
# per line. Strides are in bytes, and one of them is `itemsize`.
JOB = np.dtype(
    [(name, "i8") for name in ("claimed", "starts", "lines", "samples", "scores")]
    + [(name, "i8") for name in ("kind", "itemsize", "sample_stride", "band_stride")]
    + [("saturation", "f4"), ("ignore", "f4")]
)
job_at = viewer(JOB)


@inlined
def _locate(job: Any, piece: int) -> tuple[int, int, int]:
    """The piece's line, first sample and number of samples."""
    strip, rest = divmod(piece, STRIP * job.lines)
    line, column = divmod(rest, min(STRIP, -(-job.samples // LANES) - strip * STRIP))
    sample = (strip * STRIP + column) * LANES
    return line, sample, min(LANES, job.samples - sample)


@inlined
def _sources(net: Any, job: Any, piece: int) -> tuple[int, int, int]:
    """The addresses of the piece's first value and its calibration, and its number of samples."""
    line, sample, count = _locate(job, piece)
    start = longs_at(job.starts)[line] + sample * job.sample_stride
    return start, net.affine + 4 * net.column_step * (sample // LANES), count


@inlined
def _gather(job: Any, bands: int, start: int, count: int, part: Pointer) -> None:
    """A piece's stored values as float32, one register per band."""
    if job.sample_stride == job.itemsize:
        convert(job.kind, start, job.band_stride, bands, count, part, 0, LANES)
        return
    whole, rest = divmod(bands, LANES)
    run, square = LANES * job.itemsize, LANES * LANES
    for lane in range(count):
        pixel, at = start + lane * job.sample_stride, lane * LANES
        convert(job.kind, pixel, run, whole, LANES, part, at, square)
        if rest:
            convert(job.kind, pixel + whole * run, 0, 1, rest, part, at + whole * square, 0)
    for at in range(0, bands * LANES, square):
        store(transpose(load(LANES, part, at, LANES)), part, at, LANES)


@inlined
def _calibrate(net: Any, job: Any, affine: Pointer, part: Pointer) -> Any:
    """Turn a piece's values into the student's centred inputs, and give its `validity`."""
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
    """OUTPUTS units from `first` on, while prefetching from an address in steps.

    `layout` is the number of inputs, and the floats from input to input and from piece to piece.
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
def _upcoming(net: Any, job: Any, pieces: range, turn: int) -> tuple[int, int]:
    """The address and step of the piece to prefetch during one block of the first layer."""
    if turn >= len(pieces):
        return 0, 0
    stride = job.band_stride if job.sample_stride == job.itemsize else LANES * job.itemsize
    return _sources(net, job, pieces.start + turn)[0], stride


@inlined
def _normalise(net: Any, wide: Pointer) -> Any:
    """LayerNorm and GELU in place. Gives LayerNorm's factor."""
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
def _finish(net: Any, job: Any, pieces: range, narrow: Pointer, factor: Any, row: Pointer) -> None:
    """The last GELU and layer, written to the pieces' places among the scores."""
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
    """The floats that one thread needs."""
    return (bands + LANES + wide + narrow + 2 * OUTPUTS + 1) * TILE + 16


@inlined
def _claim(work: int, total: int) -> range:
    first = fetch_add(longs_at(work), PARTS)
    return range(first, min(first + PARTS, total))


@kernel
def score_lines(network: int, work: int, scratch: Array) -> None:
    """Score tiles of the JOB at `work` until none is left. Threads may share one job."""
    net, job = network_at(network), job_at(work)
    part_size = (net.bands + LANES) * LANES
    parts = (np.int64(scratch.ctypes.data) + 63) // 64 * 64
    start = parts + 4 * PARTS * part_size
    wide, start = floats_at(start), start + 4 * (net.wide + OUTPUTS) * TILE
    narrow, row = floats_at(start), floats_at(start + 4 * (net.narrow + OUTPUTS) * TILE)

    total = -(-job.samples // LANES) * job.lines
    pieces = _claim(work, total)
    while pieces.start < total:
        following = _claim(work, total)
        for index in range(len(pieces)):
            start, affine, count = _sources(net, job, pieces.start + index)
            part = floats_at(parts + 4 * index * part_size)
            _gather(job, net.bands, start, count, part)
            store(_calibrate(net, job, floats_at(affine), part), row, index * LANES, 0)
        for unit in range(0, net.wide, OUTPUTS):
            ahead = _upcoming(net, job, following, unit // OUTPUTS)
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
        _finish(net, job, pieces, narrow, factor, row)
        pieces = following
