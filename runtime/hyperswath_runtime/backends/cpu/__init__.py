"""The Numba back end, which calibrates and scores pixels in one fused CPU kernel."""
