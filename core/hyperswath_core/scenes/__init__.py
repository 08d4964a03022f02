"""Opening and writing hyperspectral cubes in each file format."""
