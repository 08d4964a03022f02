"""Kernels that sum over the square window around each pixel.

A tile is `pitch` pixels wide, including a margin of `reach` pixels on every side. Each kernel fills
a map with one value for each pixel inside that margin.
"""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import DOUBLE_LANES as LANES
from hyperswath_runtime.simd.machine import RUN
from hyperswath_runtime.simd.memory import Pointer, load, start_of, store
from hyperswath_runtime.simd.vectors import (
    add,
    double_zeros,
    fma,
    if_less,
    multiply,
    part,
    subtract,
    sum_of_lanes,
)

RIDGE = 0.01  # the share of a covariance's mean variance that is added to its diagonal
FACTORS_PER_LOG = 32  # factors multiplied before a logarithm is taken; many more could overflow


@kernel
def box_sums(values: Array, reach: int, radius: int, sums: Array) -> None:
    """Add each window's sum of a (lines, pitch) map to `sums`."""
    side, skip = 2 * radius + 1, reach - radius
    columns = np.empty(sums.shape[1] + side - 1)
    for line in range(len(sums)):
        columns[:] = 0
        for i in range(side):
            _add_to(columns, values[skip + line + i, skip:])
        for j in range(side):
            _add_to(sums[line], columns[j:])


@inlined
def _add_to(target: Array, source: Array) -> None:
    for i in range(len(target)):
        target[i] += source[i]


@kernel
def band_entropy(
    spectra: Array,
    counts: Array,
    reach: int,
    radius: int,
    bands: int,
    least: float,
    scratch: Array,
    ridges: Array,
    entropy: Array,
) -> None:
    """Write each window's ridge and its entropy, the sum over bands of log(variance + ridge).

    The ridge is at least `least`. `scratch` is (2 pitch + 1, padded bands). Sums are taken afresh
    for each window, since a running sum of squares would keep the rounding error of a hot pixel.
    """
    x, columns, width = start_of(spectra), start_of(scratch), spectra.shape[1]
    side, skip, pitch = 2 * radius + 1, reach - radius, counts.shape[1] + 2 * reach
    variances = 2 * pitch * width
    for line in range(len(counts)):
        for sample in range(counts.shape[1] + side - 1):
            at = ((line + skip) * pitch + skip + sample) * width
            for band in range(0, width, RUN):
                sums = squares = double_zeros(2)
                for i in range(side):
                    values = load(2, x, at + band + i * pitch * width, LANES)
                    sums, squares = add(sums, values), fma(values, values, squares)
                store(sums, columns, 2 * (sample * width + band), LANES)
                store(squares, columns, 2 * (sample * width + band) + RUN, LANES)
            window = sample - side + 1
            if window < 0:
                continue
            count, total = max(counts[line, window], 1.0), double_zeros(2)
            for band in range(0, width, RUN):
                both = double_zeros(4)
                for j in range(window, sample + 1):
                    both = add(both, load(4, columns, 2 * (j * width + band), LANES))
                sums = part(both, 0, 2)
                scatter = fma(multiply(sums, -1 / count), sums, part(both, 2, 2))
                scatter = if_less(scatter, 0.0, 0.0, scatter)
                store(scatter, columns, variances + band, LANES)
                total = add(total, scatter)
            trace = sum_of_lanes(add(part(total, 0, 1), part(total, 1, 1))) / max(count - 1, 1.0)
            ridge = ridges[line, window] = max(RIDGE * trace / bands, least)
            scale = 1 / (ridge * max(count - 1, 1.0))
            excess = _sum_of_log1p(columns, variances, width, scale)
            entropy[line, window] = excess + bands * np.log(ridge)


@inlined
def _sum_of_log1p(values: Pointer, at: int, count: int, scale: float) -> float:
    """Return the sum of log(1 + scale * value) over `count` values, which are overwritten."""
    total = 0.0
    for first in range(at, at + count, FACTORS_PER_LOG * LANES):
        product = add(double_zeros(1), 1.0)
        for i in range(first, min(first + FACTORS_PER_LOG * LANES, at + count), LANES):
            product = multiply(product, fma(load(1, values, i, 0), scale, 1.0))
        store(product, values, first, 0)
        for lane in range(LANES):
            total += np.log(values[first + lane])
    return total


@kernel
def distances_to_mean(
    whitened: Array,
    counts: Array,
    reach: int,
    radius: int,
    guard: int,
    own: Array,
    scratch: Array,
    distances: Array,
) -> None:
    """Write |own * pixel - mean|^2 for each pixel into `distances`.

    The mean is the sum over the pixel's window, minus the sum over an inner window of radius
    `guard`, divided by `counts`. A `guard` of -1 means no inner window. `own` is a map with a
    factor for each pixel. `scratch` is (2 pitch + 2, padded bands), and must start as zeros.
    """
    y, sums, width = start_of(whitened), start_of(scratch), whitened.shape[1]
    pitch = counts.shape[1] + 2 * reach
    inner, across = pitch * width, 2 * pitch * width
    for line in range(len(counts)):
        _slide(y, sums, 0, pitch * width, line, reach, radius)
        if guard >= 0:
            _slide(y, sums, inner, pitch * width, line, reach, guard)
        for sample in range(counts.shape[1]):
            _slide(sums, sums, across, width, sample, reach, radius)
            if guard >= 0:
                _slide(sums, sums, across + width, width, sample, reach + pitch, guard)
            at = ((line + reach) * pitch + reach + sample) * width
            scale, total = -1 / (counts[line, sample] or 1.0), double_zeros(2)
            for band in range(0, width, RUN):
                outer = load(2, sums, across + band, LANES)
                ring = subtract(outer, load(2, sums, across + width + band, LANES))
                gap = fma(ring, scale, multiply(load(2, y, at + band, LANES), own[line, sample]))
                total = fma(gap, gap, total)
            distances[line, sample] = sum_of_lanes(add(part(total, 0, 1), part(total, 1, 1)))


@inlined
def _slide(
    rows: Pointer, sums: Pointer, to: int, size: int, index: int, first: int, radius: int
) -> None:
    """Update `sums[to]` to the sum of the rows within `radius` of row `first + index`.

    This is a running sum, so successive calls must count `index` up from 0.
    """
    top, bottom = (first + index - radius) * size, (first + index + radius) * size
    for i in range(0, size, RUN):
        if index:
            change = subtract(
                load(2, rows, bottom + i, LANES), load(2, rows, top - size + i, LANES)
            )
            total = add(load(2, sums, to + i, LANES), change)
        else:
            total = double_zeros(2)
            for row in range(2 * radius + 1):
                total = add(total, load(2, rows, top + row * size + i, LANES))
        store(total, sums, to + i, LANES)
