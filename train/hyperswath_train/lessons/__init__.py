"""Turning spectra and earlier models into scenes and points that training can use."""
