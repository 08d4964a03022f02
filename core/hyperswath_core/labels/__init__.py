"""Reading the points, polygons and masks that mark targets."""
