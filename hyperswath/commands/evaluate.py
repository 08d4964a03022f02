def evaluate() -> None:
    """Measure."""
