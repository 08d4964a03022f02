"""The kernel that scores a single spectrum, with one hidden unit in each SIMD lane."""

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.cpu.formulas import gelu, if_valid, norm_scale, screen, validity
from hyperswath_runtime.backends.cpu.packing import SPECTRUM_OUTPUTS as OUTPUTS
from hyperswath_runtime.backends.cpu.packing import SPECTRUM_PARTS as PARTS
from hyperswath_runtime.backends.cpu.packing import network_at
from hyperswath_runtime.simd.jit import inlined, kernel
from hyperswath_runtime.simd.machine import LANES
from hyperswath_runtime.simd.memory import (
    Pointer,
    floats_at,
    load,
    longs_at,
    on_stack,
    prefetch,
    store,
)
from hyperswath_runtime.simd.vectors import (
    filled,
    fma,
    largest_lane,
    multiply,
    negate,
    smallest_lane,
    sum_of_lanes,
)

# How far ahead the weights are prefetched. They come from the L2 cache, and the processor's own
# prefetcher fetches them too late.
PREFETCH_BYTES = 1536


@inlined
def _dense(inputs: Pointer, count: int, address: int, outputs: Pointer, units: int) -> None:
    weights = floats_at(address)
    for first in range(0, units, OUTPUTS):
        at = first * (count + 1)
        sums = load(PARTS, weights, at, LANES)
        for k in range(count):
            for cache_line in range(0, 4 * OUTPUTS, 64):
                prefetch(address + 4 * (at + k * OUTPUTS) + PREFETCH_BYTES + cache_line, 1)
            sums = fma(load(PARTS, weights, at + (k + 1) * OUTPUTS, LANES), inputs[k], sums)
        store(sums, outputs, first, LANES)


@kernel
def score_spectrum(
    network: int, spectrum: Array, saturation: float, ignore: float, scores: Array
) -> None:
    """Write the scores of one spectrum into `scores`.

    The network must have no dark and white references, so that all bands have the same gain.
    """
    net = network_at(network)
    inputs = on_stack(net.bands + LANES)
    wide, narrow = on_stack(net.wide + OUTPUTS), on_stack(net.narrow + OUTPUTS)

    used, mean, input_gain = longs_at(net.used), floats_at(net.mean), floats_at(net.affine)[0]
    for k in range(net.bands):
        inputs[k] = spectrum[k]
    if net.inputs < net.bands:
        for k in range(net.inputs):
            inputs[k] = inputs[used[k]]
    store(filled(1, 0.0), inputs, net.inputs, 0)
    lows = highs = filled(1, 0.0)
    for at in range(0, net.inputs, LANES):
        raw, lows, highs = screen(load(1, inputs, at, 0), lows, highs, ignore)
        store(fma(raw, input_gain, negate(load(1, mean, at, 0))), inputs, at, 0)
    valid = validity(smallest_lane(lows), largest_lane(highs), saturation)

    _dense(inputs, net.inputs, net.spectrum1, wide, net.wide)
    sums = filled(1, 0.0)
    for at in range(0, net.wide, LANES):
        units = load(1, wide, at, LANES)
        sums = fma(units, units, sums)
    scale = norm_scale(sum_of_lanes(sums), net.wide)
    for at in range(0, net.wide, OUTPUTS):
        gain = multiply(load(PARTS, floats_at(net.gain), at, LANES), scale)
        shift = load(PARTS, floats_at(net.shift), at, LANES)
        store(gelu(fma(load(PARTS, wide, at, LANES), gain, shift)), wide, at, LANES)

    _dense(wide, net.wide, net.spectrum2, narrow, net.narrow)
    for at in range(0, net.narrow, OUTPUTS):
        store(gelu(load(PARTS, narrow, at, LANES)), narrow, at, LANES)

    last = floats_at(net.layer3)
    for c in range(net.classes):
        score = last[c * (net.narrow + 1)]
        for k in range(net.narrow):
            score = fma(narrow[k], last[c * (net.narrow + 1) + 1 + k], score)
        scores[c] = if_valid(score, multiply(scale, valid))
