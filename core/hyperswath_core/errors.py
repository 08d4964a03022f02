"""Errors whose text is meant for the user."""


class HyperswathError(Exception):
    """A problem that the user can fix. The command line prints it with no traceback."""


class InputError(HyperswathError, ValueError):
    """A file, array or option is not what it has to be."""


class NotASceneError(InputError):
    """A file holds a mask or an ordinary picture, not a hyperspectral scene."""


class UnknownSceneError(InputError):
    """Pixel positions could be in any of several scenes."""


class NoSuchClassError(InputError):
    """A file of points lacks a class that was asked for."""


class BackendError(HyperswathError, RuntimeError):
    """A back end cannot run here, or computes the wrong scores."""


def error_message(error: Exception) -> str:
    """Return a sentence for the user about any exception, including an OSError."""
    if isinstance(error, HyperswathError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{str(error) or type(error).__name__}."
