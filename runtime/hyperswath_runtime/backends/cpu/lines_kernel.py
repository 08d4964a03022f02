"""Raw lines to scores, a tile at a time, with a pixel in each lane.

A piece is up to LANES neighbouring samples of one line, and a tile is PARTS pieces. A tile's
values are kept as rows of TILE floats, one row per band or hidden unit, so a BIL line needs no
transposing and LayerNorm no shuffles.
"""

from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.cpu.formulas import gelu, if_valid, norm_scale, screen, validity
from hyperswath_runtime.backends.cpu.jit import kernel, step
from hyperswath_runtime.backends.cpu.machine import LANES, OUTPUTS, PARTS, TILE
from hyperswath_runtime.backends.cpu.memory import (
    Pointer,
    convert,
    fetch_add,
    floats_at,
    load,
    longs_at,
    store,
    viewer,
)
from hyperswath_runtime.backends.cpu.packing import network_at
from hyperswath_runtime.backends.cpu.vectors import add_outer, filled, fma, multiply, transpose

BLOCK = PARTS * OUTPUTS
# Pieces are taken down strips this many pieces wide, so that a strip's calibration stays in cache.
STRIP = 128 // LANES
CLAIM = 4  # tiles that a thread takes at a time

# `claimed` is first, so the record's address is that counter's. `starts` points to one address
# per line. Strides are in bytes, and one of them is `itemsize`.
JOB = np.dtype(
    [(name, "i8") for name in ("claimed", "starts", "lines", "samples", "scores")]
    + [(name, "i8") for name in ("kind", "itemsize", "sample_stride", "band_stride")]
    + [("saturation", "f4"), ("ignore", "f4")]
)
job_at = viewer(JOB)


@step
def _locate(job: Any, piece: int) -> tuple[int, int, int]:
    """The piece's line, first sample and number of samples."""
    strip, rest = divmod(piece, STRIP * job.lines)
    line, column = divmod(rest, min(STRIP, -(-job.samples // LANES) - strip * STRIP))
    sample = (strip * STRIP + column) * LANES
    return line, sample, min(LANES, job.samples - sample)


@step
def _gather(job: Any, bands: int, piece: int, rows: Pointer, at: int, staging: Pointer) -> None:
    """The piece's stored values as float32, in one part of `rows`."""
    line, sample, count = _locate(job, piece)
    start = longs_at(job.starts)[line] + sample * job.sample_stride
    if job.sample_stride == job.itemsize:
        convert(job.kind, start, job.band_stride, bands, count, rows, at, TILE)
        return
    whole, rest = divmod(bands, LANES)
    run, square = LANES * job.itemsize, LANES * LANES
    for lane in range(count):
        pixel, to = start + lane * job.sample_stride, lane * LANES
        convert(job.kind, pixel, run, whole, LANES, staging, to, square)
        if rest:
            convert(job.kind, pixel + whole * run, 0, 1, rest, staging, to + whole * square, 0)
    for band in range(0, bands, LANES):
        store(transpose(load(LANES, staging, band * LANES, LANES)), rows, at + band * TILE, TILE)


@step
def _calibrate(net: Any, job: Any, piece: int, rows: Pointer, at: int) -> Any:
    """Turn one part of `rows` into the student's centred inputs, and give its `validity`."""
    affine = floats_at(net.affine + 4 * net.column_step * (_locate(job, piece)[1] // LANES))
    used, peak = longs_at(net.used), filled(1, 0.0)
    saturation, ignore = job.saturation, job.ignore
    for k in range(net.inputs):
        raw, peak = screen(load(1, rows, at + used[k] * TILE, 0), peak, saturation, ignore)
        gain, offset = load(1, affine, 2 * k * LANES, 0), load(1, affine, (2 * k + 1) * LANES, 0)
        store(fma(raw, gain, offset), rows, at + k * TILE, 0)
    return validity(peak)


@step
def _dense(inputs: Pointer, count: int, weights: Pointer, outputs: Pointer, first: int) -> None:
    """OUTPUTS units from `first` on."""
    at = first * (count + 1)
    sums = add_outer(filled(BLOCK, 0.0), filled(PARTS, 1.0), weights, at)
    for k in range(count):
        sums = add_outer(
            sums, load(PARTS, inputs, k * TILE, LANES), weights, at + (k + 1) * OUTPUTS
        )
    store(sums, outputs, first * TILE, LANES)


@step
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


@step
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
    return (bands + LANES) * (TILE + LANES) + (wide + narrow + 2 * OUTPUTS + 1) * TILE + 16


@kernel
def score_lines(network: int, work: int, scratch: Array) -> None:
    """Score tiles of the JOB at `work` until none is left. Threads may share one job."""
    net, job = network_at(network), job_at(work)
    start = (np.int64(scratch.ctypes.data) + 63) // 64 * 64
    rows, start = floats_at(start), start + 4 * (net.bands + LANES) * TILE
    staging, start = floats_at(start), start + 4 * (net.bands + LANES) * LANES
    wide, start = floats_at(start), start + 4 * (net.wide + OUTPUTS) * TILE
    narrow, row = floats_at(start), floats_at(start + 4 * (net.narrow + OUTPUTS) * TILE)

    total = -(-job.samples // LANES) * job.lines
    while True:
        claimed = fetch_add(longs_at(work), CLAIM * PARTS)
        if claimed >= total:
            return
        for first in range(claimed, min(claimed + CLAIM * PARTS, total), PARTS):
            pieces = range(first, min(first + PARTS, total))
            for piece in pieces:
                at = (piece - first) * LANES
                _gather(job, net.bands, piece, rows, at, staging)
                store(_calibrate(net, job, piece, rows, at), row, at, 0)
            for unit in range(0, net.wide, OUTPUTS):
                _dense(rows, net.inputs, floats_at(net.tile1), wide, unit)
            factor = multiply(_normalise(net, wide), load(PARTS, row, 0, LANES))
            for unit in range(0, net.narrow, OUTPUTS):
                _dense(wide, net.wide, floats_at(net.tile2), narrow, unit)
            _finish(net, job, pieces, narrow, factor, row)
