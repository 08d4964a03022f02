"""Searching for STIM's weights. It needs no torch."""
