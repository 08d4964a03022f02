"""Cubes, bands, map coordinates, points and the model file."""

RELEASE = "0.2.0"
