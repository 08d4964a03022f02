"""The register and block sizes for the processor that Numba compiles for."""

from numba.core.registry import cpu_target

# These follow NUMBA_CPU_NAME and NUMBA_CPU_FEATURES, and are part of Numba's cache key.
_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()

# LANES is the number of float32 values in a register. The inner loop of a dense layer works on
# PARTS registers of pixels and OUTPUTS units at once. It keeps those PARTS x OUTPUTS sums in
# registers, with room left for its operands.
if "+avx512f" in _FEATURES.split(","):
    INSTRUCTIONS, LANES, PARTS, OUTPUTS = "AVX-512", 16, 3, 8
elif "+avx2" in _FEATURES.split(","):
    INSTRUCTIONS, LANES, PARTS, OUTPUTS = "AVX2", 8, 3, 4
elif _TRIPLE.startswith(("aarch64", "arm64")):
    INSTRUCTIONS, LANES, PARTS, OUTPUTS = "NEON", 4, 4, 4
else:
    INSTRUCTIONS, LANES, PARTS, OUTPUTS = "generic", 4, 2, 4

REGISTERS = 32 if INSTRUCTIONS in ("AVX-512", "NEON") else 16
DOUBLE_LANES = LANES // 2  # float64 values in a register
RUN = 2 * DOUBLE_LANES  # the float64 kernels pad bands with zeros to a multiple of this
TILE = LANES * PARTS  # pixels that go through the network together, one in each lane
