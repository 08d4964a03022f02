"""From scenes and points to the spectra that the networks learn from."""
