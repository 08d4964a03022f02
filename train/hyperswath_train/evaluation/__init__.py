"""Measuring a model on known targets, beside the classical detectors. It needs no torch."""
