"""Other ways to do our work, which the benchmarks time beside ours."""
