"""Vector registers for Numba kernels."""
