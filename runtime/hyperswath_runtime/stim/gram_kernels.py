"""Each window's Mahalanobis distance and log-determinant, from its pixels' dot products.

Each row of Z is one of the m valid neighbours minus the centre pixel. Let K = Z Z', n = m + 1, and
s = m ridge. The window's scatter is Z' (I - 1 1' / n) Z, so with t = s 1' (K + s I)^-1 1, the
identities of Sylvester and of Sherman and Morrison give

    log det(covariance / ridge) = log det(I + K / s) + log((1 + t) / n)
    energy                      = m (m - t) / (n (1 + t))

One Cholesky factor of K + s I gives both, whatever the number of bands. Adjacent windows are
factorised together, one in each SIMD lane.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.simd.arrays import aligned
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import DOUBLE_LANES as LANES
from hyperswath_runtime.simd.machine import REGISTERS
from hyperswath_runtime.simd.memory import Pointer, load, load_scattered, start_of, store
from hyperswath_runtime.simd.vectors import (
    add,
    add_products,
    divide,
    double_zeros,
    fma,
    if_less,
    multiply,
    negate,
    square_root,
    subtract,
    sums_of_lanes,
)

SIDE = 4  # the side of the square matrix blocks that are held in registers
# A processor with 16 registers cannot hold a whole block. It takes fewer pixels at once for the dot
# products, and fewer columns at once for the factor.
PIXELS, COLUMNS = (SIDE, SIDE) if REGISTERS > SIDE * SIDE else (3, 2)
DOT_BLOCK, FACTOR_BLOCK = PIXELS * SIDE, COLUMNS * SIDE
COLUMN = SIDE * LANES  # numbers in one column of a block
# This many pivots are multiplied before one logarithm is taken. The number of neighbours in a
# window is always a multiple of it.
GROUP = 8


def solve_windows(
    spectra: Array, valid: Array, counts: Array, ridges: Array, radius: int
) -> tuple[Array, Array]:
    """Return the energy and log det(covariance / ridge) at each pixel inside a tile's margin."""
    (lines, samples), pitch, side = counts.shape, valid.shape[1], 2 * radius + 1
    skip = (pitch - samples) // 2 - radius
    # `dots` is a ring buffer of the dot products of nearby pixels. Its axes are the first pixel's
    # line (modulo `side`), the line offset and the sample offset to the second pixel, and the first
    # pixel's sample. The last two axes have margins, because whole blocks are written. Lanes past
    # the last sample read those margins, which start as zeros since denormals would be slow.
    dots = np.zeros((side, side, 2 * side + 2 * SIDE, samples + side + 2 * LANES + SIDE))
    size = side**2 - 1
    # `scratch` holds the Cholesky factor, three vectors with an entry for each neighbour, and one
    # column of a block.
    scratch = aligned((size * (size + SIDE) // 2 + 3 * size + SIDE) * LANES)
    shifts, energy, logdets = np.empty((3, lines, samples + LANES))
    (down, across), places = _window_coordinates(side), _dot_indices(dots.shape)
    neighbours = (down + skip) * pitch + across + skip
    maps = counts, ridges, shifts, energy, logdets
    _solve(spectra, valid, skip, neighbours, places, dots, scratch, *maps)
    return energy[:, :samples], logdets[:, :samples]


@lru_cache(8)
def _window_coordinates(side: int) -> tuple[Array, Array]:
    """Return the line and sample of each of a window's pixels, with the centre last."""
    return np.divmod(np.roll(np.arange(side**2), side**2 // 2), side)


@lru_cache(8)
def _dot_indices(dots: tuple[int, ...]) -> Array:
    """Return the flat index into `dots` of the dot product of each pair of a window's pixels.

    The argument is the shape of `dots`. The result has one table for each position of the ring
    buffer.
    """
    side = dots[0]
    order = np.ravel_multi_index(_window_coordinates(side), (side, side))
    line, sample = np.divmod(np.minimum.outer(order, order), side)
    down, across = np.divmod(np.maximum.outer(order, order), side)
    slot, shift = np.add.outer(np.arange(side), line) % side, across - sample + side + SIDE - 2
    return np.asarray(np.ravel_multi_index((slot, down - line, shift, sample), dots))


@kernel
def _solve(
    spectra: Array,
    valid: Array,
    skip: int,
    neighbours: Array,
    places: Array,
    dots: Array,
    scratch: Array,
    counts: Array,
    ridges: Array,
    shifts: Array,
    energy: Array,
    logdets: Array,
) -> None:
    """Fill `shifts` (with s), `energy` and `logdets`, which are LANES wider than the other maps."""
    side, size, pitch = len(dots), len(neighbours) - 1, valid.shape[1]
    samples = shifts.shape[1] - LANES
    factor = start_of(scratch)
    halves = size * (size + SIDE) // 2 * LANES
    present, inverses = halves + size * LANES, halves + 2 * size * LANES
    for last in range(len(shifts) + side - 1):
        for down in range(min(side, last + 1)):
            at, to = (skip + last - down) * pitch + skip, dots[(last - down) % side, down]
            _dot_lines(spectra, at, at + down * pitch, samples + side - 1, side - 1, to, scratch)
        line = last - side + 1
        if line < 0:
            continue
        shifts[line, samples:] = 1
        for sample in range(samples):
            shifts[line, sample] = max(counts[line, sample] - 1, 1.0) * ridges[line, sample]
        for sample in range(0, samples, LANES):
            for i in range(size):
                flags = load(1, start_of(valid), line * pitch + sample + neighbours[i], 0)
                store(flags, factor, present + i * LANES, 0)
            at = line * shifts.shape[1] + sample
            shift = load(1, start_of(shifts), at, 0)
            _fill_gram_matrix(
                factor, start_of(dots), sample, places[line % side], halves, present, shift
            )
            _factorise(factor, size, inverses, shift)
            store(
                multiply(_quadratic_form(factor, size, present, inverses), shift),
                start_of(energy),
                at,
                0,
            )
            logdets[line, sample : sample + LANES] = 0
            for group in range(inverses, inverses + size * LANES, GROUP * LANES):
                product = add(double_zeros(1), 1.0)
                for i in range(group, group + GROUP * LANES, LANES):
                    inverse = load(1, factor, i, 0)
                    product = multiply(product, multiply(multiply(inverse, shift), inverse))
                store(product, factor, group, 0)
                for lane in range(LANES):
                    logdets[line, sample + lane] -= np.log(factor[group + lane])
        for sample in range(samples):
            t, n = energy[line, sample], max(counts[line, sample], 1.0)
            energy[line, sample] = (n - 1) * max(n - 1 - t, 0.0) / (n * (1 + t))
            logdets[line, sample] += np.log((1 + t) / n)


@inlined
def _dot_lines(
    spectra: Array, upper: int, lower: int, count: int, apart: int, dots: Array, scratch: Array
) -> None:
    """Store in `dots` the dot products between nearby pixels of two lines.

    Each of the `count` pixels from index `upper` is paired with the pixels of the line at `lower`
    that are up to `apart` samples to either side of it.
    """
    x, width, block, to = start_of(spectra), spectra.shape[1], start_of(scratch), start_of(dots)
    pitch = dots.shape[1]
    for sample in range(0, count, PIXELS):
        for shift in range(-apart if lower > upper else 0, apart + PIXELS, SIDE):
            first, second = (upper + sample) * width, (lower + sample + shift) * width
            sums = double_zeros(DOT_BLOCK)
            for band in range(0, width, LANES):
                row = load(PIXELS, x, first + band, width)
                sums = add_products(sums, row, load(SIDE, x, second + band, width))
            store(sums_of_lanes(sums), block, 0, LANES)
            at = (shift + apart + SIDE - 1) * pitch + sample
            for j in range(SIDE):
                for i in range(PIXELS):
                    to[at + (j - i) * pitch + i] = block[j * PIXELS + i]


@inlined
def _panel(row: int) -> int:
    """Return the offset in the factor of the SIDE rows that start at `row`.

    These rows are stored column by column, as far as the diagonal.
    """
    return row * (row + SIDE) // 2 * LANES


@inlined
def _fill_gram_matrix(
    factor: Pointer, dots: Pointer, at: int, places: Array, halves: int, present: int, shift: Any
) -> None:
    """Write K + s I into `factor`.

    K_ij = x_i x_j - h_i - h_j, where h_i = x_i c - c c / 2 and c is the centre pixel. `halves` and
    `present` are the offsets in `factor` of h and of the neighbours' validity flags.
    """
    size = len(places) - 1
    centre_dot = load(1, dots, at + places[size, size], 0)
    for i in range(size):
        store(
            fma(centre_dot, -0.5, load(1, dots, at + places[size, i], 0)),
            factor,
            halves + i * LANES,
            0,
        )
    for row in range(0, size, SIDE):
        panel = _panel(row)
        own = load(SIDE, factor, halves + row * LANES, LANES)
        flags = load(SIDE, factor, present + row * LANES, LANES)
        for j in range(row + SIDE):
            both = add(own, load(1, factor, halves + j * LANES, 0))
            values = subtract(
                load_scattered(SIDE, dots, at, start_of(places), j * (size + 1) + row), both
            )
            kept = multiply(flags, load(1, factor, present + j * LANES, 0))
            store(multiply(values, kept), factor, panel + j * COLUMN, LANES)
        for i in range(SIDE):
            to = panel + (row + i) * COLUMN + i * LANES
            store(add(load(1, factor, to, 0), shift), factor, to, 0)


@inlined
def _factorise(factor: Pointer, size: int, inverses: int, least: Any) -> None:
    """Compute the Cholesky factor in place, and store its diagonal's reciprocals at `inverses`.

    A pivot under `least`, which is s, is raised to it.
    """
    for row in range(0, size, SIDE):
        for column in range(0, row + SIDE, SIDE):
            row_panel, column_panel = _panel(row), _panel(column)
            at, diagonal = row_panel + column * COLUMN, column_panel + column * COLUMN
            for j in range(0, SIDE, COLUMNS):
                block = load(FACTOR_BLOCK, factor, at + j * COLUMN, LANES)
                for k in range(0, column * COLUMN, COLUMN):
                    left = load(SIDE, factor, row_panel + k, LANES)
                    right = load(COLUMNS, factor, column_panel + k + j * LANES, LANES)
                    block = add_products(block, left, negate(right))
                store(block, factor, at + j * COLUMN, LANES)
            for j in range(SIDE):
                values = load(SIDE, factor, at + j * COLUMN, LANES)
                for k in range(j):
                    weight = negate(load(1, factor, diagonal + k * COLUMN + j * LANES, 0))
                    values = fma(load(SIDE, factor, at + k * COLUMN, LANES), weight, values)
                slot = inverses + (column + j) * LANES
                if column == row:
                    store(values, factor, at + j * COLUMN, LANES)
                    pivot = load(1, factor, at + j * (COLUMN + LANES), 0)
                    pivot = if_less(least, pivot, pivot, least)
                    store(divide(1.0, square_root(pivot)), factor, slot, 0)
                store(multiply(values, load(1, factor, slot, 0)), factor, at + j * COLUMN, LANES)


@inlined
def _quadratic_form(factor: Pointer, size: int, vector: int, inverses: int) -> Any:
    """Return v' (L L')^-1 v by forward substitution, which overwrites v (at offset `vector`)."""
    total = double_zeros(1)
    for row in range(0, size, SIDE):
        panel, rest = _panel(row), load(SIDE, factor, vector + row * LANES, LANES)
        for k in range(row + SIDE):
            if k >= row:
                store(rest, factor, inverses + size * LANES, LANES)
                left = load(1, factor, inverses + (size + k - row) * LANES, 0)
                solved = multiply(left, load(1, factor, inverses + k * LANES, 0))
                store(solved, factor, vector + k * LANES, 0)
                total = fma(solved, solved, total)
            weight = negate(load(1, factor, vector + k * LANES, 0))
            rest = fma(load(SIDE, factor, panel + k * COLUMN, LANES), weight, rest)
    return total
