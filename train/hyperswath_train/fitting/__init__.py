"""The training loop, and the thresholds and reports that follow it."""
