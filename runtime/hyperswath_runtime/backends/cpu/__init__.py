"""The fused Numba kernel."""
