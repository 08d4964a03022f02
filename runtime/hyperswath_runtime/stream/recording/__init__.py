"""Writing a flight to disk as it happens, and reading it back."""
