"""Turning whatever a GPU library raises into a BackendError."""

from collections.abc import Iterator
from contextlib import contextmanager

from hyperswath_core.errors import BackendError, HyperswathError


@contextmanager
def as_backend_error(what_failed: str) -> Iterator[None]:
    """Raise a BackendError that begins with `what_failed` in place of any library's exception.

    No narrower class will do: TensorRT raises TypeError where CUDA cannot start, and an old release
    of any library raises AttributeError.
    """
    try:
        yield
    except HyperswathError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".rstrip(".: \n")
        raise BackendError(f"{what_failed} ({reason}).") from error
