"""`hyperswath bench`. Only these commands import the benchmarks."""
