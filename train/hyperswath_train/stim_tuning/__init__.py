"""Searches for the weights of STIM, the anomaly detector. It does not need torch."""
