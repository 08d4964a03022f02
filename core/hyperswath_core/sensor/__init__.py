"""A camera's bands, and turning its stored values into a model's units."""
