"""Spectra of materials, read from spectral libraries and from field spectrometers."""
