"""Loops that run at one core's limits of arithmetic and of memory, to compare the kernel with."""

from hyperswath_core.arrays import Array
from hyperswath_runtime.simd.jit import kernel
from hyperswath_runtime.simd.machine import LANES
from hyperswath_runtime.simd.memory import load, on_stack, store
from hyperswath_runtime.simd.vectors import fma

CHAINS = 12  # independent chains of operations, enough to hide the latency of every FMA unit


@kernel
def multiply_add(count: int) -> float:
    """Do `count` multiply-adds with no memory traffic."""
    memory = on_stack(CHAINS * LANES)
    for i in range(CHAINS * LANES):
        memory[i] = i + count  # distinct, or the compiler would merge the chains
    sums = load(CHAINS, memory, 0, LANES)
    for _ in range(count // (CHAINS * LANES)):
        sums = fma(sums, 0.999, 0.001)
    store(sums, memory, 0, LANES)
    return float(memory[count % (CHAINS * LANES)])


def read_through(lines: Array) -> object:
    """Read every byte of BIL lines once, in the order in which they lie in memory."""
    return lines.transpose(0, 2, 1).max()
