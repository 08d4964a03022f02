"""How long work reports its progress, so that only the command line draws a bar."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # called with the work done and the total


def no_progress(done: int, total: int) -> None:
    """The progress callback for callers who show none."""
