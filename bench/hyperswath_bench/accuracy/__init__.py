"""Benchmarks of how well targets are found."""
