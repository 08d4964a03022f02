"""Errors whose text is meant for the user."""


class HyperswathError(Exception):
    """A problem that the user can fix. The command line prints it with no traceback."""


class InputError(HyperswathError, ValueError):
    """A file, array or option is not what it has to be."""


class BackendError(HyperswathError, RuntimeError):
    """A back end cannot run here, or computes the wrong scores."""
