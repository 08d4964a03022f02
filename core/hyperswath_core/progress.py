"""The callback through which long tasks report progress. Only the command line draws a bar."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # called with the work done and the total


def no_progress(done: int, total: int) -> None:
    """Ignore a progress report. This is the callback for callers that show no progress."""
