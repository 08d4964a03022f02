"""Peers: other implementations of Hyperswath's work, which the benchmarks compare it with."""
