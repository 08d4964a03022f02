"""The Triton kernel that turns raw values into scores. Each program scores a tile of pixels."""

import triton
import triton.language as tl

from hyperswath_core.model.student import NORM_EPSILON
from hyperswath_core.sensor.calibration import LARGEST_VALUE
from hyperswath_runtime.backends.gelu import GELU_COEFFICIENTS, GELU_LIMIT

LARGEST, EPSILON = tl.constexpr(LARGEST_VALUE), tl.constexpr(NORM_EPSILON)
LIMIT, COEFFICIENTS = tl.constexpr(GELU_LIMIT), tl.constexpr(GELU_COEFFICIENTS)
TERMS = tl.constexpr(len(GELU_COEFFICIENTS))
# The number of inputs in each matrix product. Triton holds the whole of both operands in registers,
# so a larger number would spill.
DEPTH = tl.constexpr(16)


@triton.jit  # type: ignore[untyped-decorator]
def _gelu(x: tl.tensor) -> tl.tensor:
    """Compute GELU by the polynomial of `backends/gelu.py`: as exact as erf, at half the cost."""
    t = tl.minimum(tl.abs(x), LIMIT)
    root = t * COEFFICIENTS[0] + COEFFICIENTS[1]
    for k in tl.static_range(2, TERMS):
        root = root * t + COEFFICIENTS[k]
    root *= root
    return tl.maximum(x, 0.0) - t * (root * root)


@triton.jit  # type: ignore[untyped-decorator]
def _swap_bytes(value: tl.tensor) -> tl.tensor:
    if value.dtype.primitive_bitwidth == 16:
        bits = value.to(tl.uint16, bitcast=True)
    else:
        bits = value.to(tl.uint32, bitcast=True)
        bits = (bits << 16) | (bits >> 16)
    odd = tl.full((), 0x00FF00FF, tl.uint32).to(bits.dtype)
    return (((bits & odd) << 8) | ((bits >> 8) & odd)).to(value.dtype, bitcast=True)


@triton.jit  # type: ignore[untyped-decorator]
def _layer(
    rows: tl.tensor, layer: tl.tensor, inputs: tl.constexpr, units: tl.constexpr
) -> tl.tensor:
    """Compute a dense layer.

    `rows` points to each pixel's inputs. `layer` points to a (1 + inputs, units) array, whose first
    row is the bias.
    """
    step, columns = tl.arange(0, DEPTH), layer + tl.arange(0, units)[None, :]
    total = tl.broadcast_to(tl.load(columns), (rows.shape[0], units))
    tl.debug_barrier()  # other threads wrote the rows
    for first in range(0, inputs, DEPTH):
        weights = tl.load(columns + (1 + first + step[:, None]) * units)
        total = tl.dot(tl.load(rows + first + step[None, :]), weights, total, "ieee")
    return total


@triton.jit  # type: ignore[untyped-decorator]
def score_tile(
    raw: tl.tensor,
    scores: tl.tensor,
    scratch: tl.tensor,
    gains: tl.tensor,  # adaptation's, as `gain_rows` gives them
    used: tl.tensor,
    affine: tl.tensor,
    layer1: tl.tensor,
    norm: tl.tensor,
    layer2: tl.tensor,
    layer3: tl.tensor,
    pixels: tl.int32,
    samples: tl.int32,
    saturation: tl.float32,
    ignore: tl.float32,
    bil: tl.constexpr,
    swapped: tl.constexpr,  # whether the bytes of each raw value must be reversed
    references: tl.constexpr,  # whether each sample has its own gains and offsets
    bands: tl.constexpr,
    inputs: tl.constexpr,  # the number of used bands
    padded: tl.constexpr,  # `inputs`, rounded up to a multiple of `chunk`
    units: tl.constexpr,  # the number of units in the first layer
    wide: tl.constexpr,  # `units`, rounded up to a power of two
    narrow: tl.constexpr,  # the units of the second layer, rounded up likewise
    classes: tl.constexpr,
    heads: tl.constexpr,  # `classes`, rounded up to a power of two
    tile: tl.constexpr,
    chunk: tl.constexpr,
) -> None:
    place = tl.program_id(0) * tile + tl.arange(0, tile)
    pixel = tl.minimum(place, pixels - 1)  # the last tile repeats a pixel, so no load needs a mask
    sample = pixel % samples
    # A tensor in registers cannot be sliced, so each layer's inputs pass through the cache.
    rows = scratch + place[:, None] * (padded + wide)
    if references:
        affine += sample[:, None] * (2 * padded)

    peak = tl.zeros((tile, chunk), tl.float32)
    for first in range(0, padded, chunk):
        column = first + tl.arange(0, chunk)
        band = column if padded == bands and inputs == bands else tl.load(used + column)
        # Where it cannot tell which axis is contiguous, Triton lays its threads along the first.
        if bil:
            starts = (pixel - sample) * bands + sample
            value = tl.load(raw + starts[:, None] + band[None, :] * samples)
        else:
            value = tl.trans(tl.load(raw + band[:, None] + pixel[None, :] * bands))
        if swapped:
            value = _swap_bytes(value)
        value = value.to(tl.float32)
        usable = (value < saturation) & (value != ignore)
        peak = tl.maximum(peak, tl.where(usable, tl.abs(value), 2 * LARGEST))
        at = column[None, :]
        value = tl.fma(value, tl.load(affine + at), tl.load(affine + padded + at))
        tl.store(rows + at, value * tl.load(gains + at) + tl.load(gains + padded + at))
    largest = tl.max(peak, 1)

    # LayerNorm's subtraction of the mean is folded into the weights.
    hidden = _layer(rows, layer1, inputs, wide)
    unit = tl.broadcast_to(tl.arange(0, wide)[None, :], (tile, wide))
    factor = tl.rsqrt(tl.sum(hidden * hidden, 1) * (1 / units) + EPSILON)
    hidden = hidden * factor[:, None] * tl.load(norm + unit) + tl.load(norm + wide + unit)
    tl.store(rows + padded + unit, _gelu(hidden))
    hidden = _gelu(_layer(rows + padded, layer2, units, narrow))

    # The NaN of a dead sensor element, or an overflow, shows in `factor`; `_gelu` would hide it.
    valid = (largest > 0) & (largest < LARGEST) & (factor > 0)
    class_index, result = tl.arange(0, heads)[None, :], tl.zeros((tile, heads), tl.float32)
    for index in range(classes):
        head = layer3 + index * (1 + narrow)
        score = tl.sum(hidden * tl.load(head + 1 + tl.arange(0, narrow))[None, :], 1)
        score = tl.where(valid, score + tl.load(head), float("nan"))
        result = tl.where(class_index == index, score[:, None], result)
    # All the scores are written in one store, because each store crosses the bus to host memory.
    inside = (place < pixels)[:, None] & (class_index < classes)
    tl.store(scores + place[:, None] * classes + class_index, result, inside)
