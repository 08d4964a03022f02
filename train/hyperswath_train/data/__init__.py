"""Turns scenes and points into the spectra that the networks learn from."""
