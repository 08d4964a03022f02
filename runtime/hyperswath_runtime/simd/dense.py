"""A dense layer on a tile of pixels. Each input and each unit fills PARTS registers."""

from typing import Any

from hyperswath_core.arrays import Array
from hyperswath_runtime.simd.arrays import CACHE_LINE, with_zero_rows
from hyperswath_runtime.simd.jit import inlined
from hyperswath_runtime.simd.machine import LANES, OUTPUTS, PARTS, TILE
from hyperswath_runtime.simd.memory import Pointer, load, prefetch, store
from hyperswath_runtime.simd.vectors import add_outer, filled

BLOCK = PARTS * OUTPUTS
# The bytes of a tile's gains and offsets for one band, divided among the turns of a 16-unit layer.
WIDE_STEP = TILE * OUTPUTS // 2


def in_blocks(layer: Array, outputs: int = OUTPUTS) -> Array:
    """Split (units, bias then inputs) into (blocks, bias then inputs, outputs)."""
    return with_zero_rows(layer, outputs).reshape(-1, outputs, layer.shape[1]).transpose(0, 2, 1)


@inlined
def dense(
    inputs: Pointer,
    terms: range,
    count: int,
    weights: Pointer,
    outputs: Pointer,
    first: int,
    ahead: Any,
) -> None:
    """Add some of a layer's `count` terms to each of OUTPUTS units, starting at unit `first`.

    `inputs` holds only those terms, and `weights` comes from `in_blocks`. `ahead` is None, or three
    addresses to prefetch, each with the bytes by which it advances at every term. The first is
    brought to the L2 cache and the others to L1. The last may advance by up to WIDE_STEP bytes.
    """
    at = first * (count + 1)
    if terms.start:
        sums = load(BLOCK, outputs, first * TILE, LANES)
    else:
        sums = add_outer(filled(BLOCK, 0.0), filled(PARTS, 1.0), weights, at)
    at += (terms.start + 1) * OUTPUTS
    for k in range(len(terms)):
        if ahead is not None:
            (far, far_step), (near, near_step), (wide, wide_step) = ahead
            prefetch(far + k * far_step, 2)
            prefetch(near + k * near_step, 1)
            for offset in range(0, WIDE_STEP, CACHE_LINE):
                prefetch(wide + k * wide_step + offset, 1)
        sums = add_outer(sums, load(PARTS, inputs, k * TILE, LANES), weights, at + k * OUTPUTS)
    store(sums, outputs, first * TILE, LANES)
