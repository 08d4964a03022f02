"""The kernel that turns raw lines into scores, one tile at a time (see `tiles.py`).

Each hidden unit of a tile fills PARTS registers, so LayerNorm needs no shuffles. While the first
layer works on one tile, later data is prefetched into the cache.

`wide` and `narrow` are the first and second hidden layers.
"""

from typing import Any

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.cpu.candidates import gate_of, keep_candidates
from hyperswath_runtime.backends.cpu.formulas import gelu, if_valid, norm_scale, validity
from hyperswath_runtime.backends.cpu.packing import network_at
from hyperswath_runtime.backends.cpu.picking import pixel_scratch, pixel_scratch_size
from hyperswath_runtime.backends.cpu.tiles import calibrate, job_at, tile_source, tile_start
from hyperswath_runtime.simd.arrays import CACHE_LINE
from hyperswath_runtime.simd.dense import WIDE_STEP, dense
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import LANES, OUTPUTS, PARTS, TILE
from hyperswath_runtime.simd.memory import (
    Pointer,
    address_of,
    fetch_add,
    floats_at,
    load,
    longs_at,
    on_stack,
    start_of,
    store,
)
from hyperswath_runtime.simd.vectors import add, filled, fma, if_less, multiply, sum_of_lanes

# The inputs of this many bands stay in the L1 cache while every unit of the first layer reads them.
BANDS_AT_ONCE = 48
RUN_SAMPLES = 8 * TILE  # a thread takes this much of a line at a time


@inlined
def _first_layer(
    net: Any, job: Any, line: int, sample: int, copy: int, inputs: Pointer, wide: Pointer
) -> Any:
    """Write the tile's first layer to `wide`, and return its `validity`."""
    start = tile_start(job, line, sample)
    source = tile_source(job, net.bands, start, min(TILE, job.samples - sample), copy)
    affine = floats_at(net.affine + 4 * net.column_step * (sample // TILE))
    seen = filled(PARTS, 0.0), filled(PARTS, 0.0)
    # Memory is fastest when it is read in order and at an even pace. So a tile's worth of bytes is
    # prefetched in small steps: of the next line if the lines are BIL, or else after this tile.
    is_bip, row_bytes = job.sample_stride != job.itemsize, TILE * job.itemsize
    turns = -(-net.wide // OUTPUTS)
    later, step, affine_step = start, -(-row_bytes // turns), min(8 * TILE // turns, WIDE_STEP)
    if is_bip:
        later += 2 * TILE * job.sample_stride
    elif job.band_stride == job.samples * job.itemsize and line + 1 < job.lines:
        later = tile_start(job, line + 1, 0) + sample * net.bands * job.itemsize
    else:
        step = 0
    for band in range(0, net.inputs, BANDS_AT_ONCE):
        bands = range(band, min(band + BANDS_AT_ONCE, net.inputs))
        seen = calibrate(net, job, source, affine, bands, inputs, seen)
        # What `calibrate` reads next is brought to L1: the gains and offsets, and the raw rows of
        # the next bands or the next tile, one cache line of each row in a turn.
        next_affine = address_of(affine) + 8 * TILE * bands.stop
        is_last = bands.stop == net.inputs
        rows = start + (row_bytes if is_last else longs_at(net.used)[bands.stop] * job.band_stride)
        for turn in range(turns):
            into_row = row_bytes - 1 - CACHE_LINE * turn
            row_step = 0 if is_bip or into_row < 0 else job.band_stride
            ahead = (later, step), (rows + into_row, row_step), (next_affine, affine_step)
            dense(inputs, bands, net.inputs, floats_at(net.tile1), wide, turn * OUTPUTS, ahead)
            later += step * len(bands)
            next_affine += affine_step * len(bands)
    return validity(seen[0], seen[1], job.saturation)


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
    net: Any, job: Any, narrow: Pointer, factor: Any, row: Pointer, scores: Pointer, count: int
) -> bool:
    """Apply the last GELU and the output layer, and write the first `count` pixels' scores.

    Return whether any pixel is a candidate, and leave a flag for each in `row`.
    """
    for unit in range(net.narrow):
        store(gelu(load(PARTS, narrow, unit * TILE, LANES)), narrow, unit * TILE, LANES)
    last, classes = floats_at(net.layer3), net.classes
    flags = filled(PARTS, 0.0)
    for c in range(classes):
        at = c * (net.narrow + 1)
        sums = filled(PARTS, last[at])
        for unit in range(net.narrow):
            sums = fma(load(PARTS, narrow, unit * TILE, LANES), last[at + 1 + unit], sums)
        sums = if_valid(sums, factor)
        flags = if_less(gate_of(job, c), sums, 1.0, flags)
        store(sums, row, 0, LANES)
        for lane in range(count):
            scores[lane * classes + c] = row[lane]
    store(flags, row, 0, LANES)
    total = filled(1, 0.0)
    for at in range(0, TILE, LANES):
        total = add(total, load(1, row, at, 0))
    return bool(sum_of_lanes(total))


def scratch_size(bands: int, wide: int, narrow: int) -> int:
    """Return the number of floats of scratch memory that one thread needs."""
    return (bands + LANES + BANDS_AT_ONCE + wide + narrow + 2 * OUTPUTS + 1) * TILE + 16


@kernel
def score_lines(network: int, job_address: int, scratch: Array) -> None:
    """Score tiles of the JOB at `job_address` until none is left. Threads may share one job."""
    net, job = network_at(network), job_at(job_address)
    copy = (address_of(start_of(scratch)) + 63) // 64 * 64
    at = copy + 4 * (net.bands + LANES) * TILE
    inputs, at = floats_at(at), at + 4 * BANDS_AT_ONCE * TILE
    wide, at = floats_at(at), at + 4 * (net.wide + OUTPUTS) * TILE
    narrow, row = floats_at(at), floats_at(at + 4 * (net.narrow + OUTPUTS) * TILE)

    for_pixel = pixel_scratch(on_stack(pixel_scratch_size(net.inputs)), net.inputs)
    runs_per_line = -(-job.samples // RUN_SAMPLES)
    while True:
        line, run = divmod(fetch_add(longs_at(job_address), 1), runs_per_line)
        if line >= job.lines:
            return
        for sample in range(run * RUN_SAMPLES, min((run + 1) * RUN_SAMPLES, job.samples), TILE):
            valid = _first_layer(net, job, line, sample, copy, inputs, wide)
            factor = multiply(_normalise(net, wide), valid)
            for unit in range(0, net.narrow, OUTPUTS):
                dense(wide, range(net.wide), net.wide, floats_at(net.tile2), narrow, unit, None)
            pixel, count = line * job.samples + sample, min(TILE, job.samples - sample)
            scores = floats_at(job.scores + 4 * pixel * net.classes)
            if _write_scores(net, job, narrow, factor, row, scores, count):
                tile = pixel, sample, tile_start(job, line, sample), count
                keep_candidates(net, job, tile, row, for_pixel)
