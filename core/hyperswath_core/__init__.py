"""Cubes, bands, map coordinates, points and the model file."""
