"""Compares a model with the classical detectors on known targets. It does not need torch."""
