"""Checking what a program passes, as the command line checks what a user types."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import HyperswathError, InputError, error_message
from hyperswath_core.extras import missing_module_advice

FileName = str | os.PathLike[str]
LARGEST_SEED = 2**32 - 1


@contextmanager
def user_errors() -> Iterator[None]:
    """Turn a file that cannot be used, or an extra that is missing, into a HyperswathError."""
    try:
        yield
    except OSError as error:
        raise InputError(error_message(error)) from error
    except ModuleNotFoundError as error:
        if not (advice := missing_module_advice(error)):
            raise
        raise HyperswathError(advice) from error


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_path(name: str, value: Any) -> Path:
    if not is_path(value):
        raise InputError(f"`{name}` must be a path, not {type(value).__name__}.")
    return Path(value).expanduser()


def as_array(name: str, value: Any) -> Array:
    """Return the value as an array of numbers, with no copy if it is one. Masked values are NaN."""
    if np.ma.is_masked(value):
        value = value.astype(np.result_type(value.dtype, np.float32)).filled(np.nan)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf" or not array.ndim:
        given = f"an array of {value.dtype}" if hasattr(value, "dtype") else type(value).__name__
        raise InputError(f"`{name}` must be one path or an array of numbers, not {given}.")
    return array


def as_number(name: str, value: Any, least: float = -math.inf) -> float:
    if not isinstance(value, Real) or not least <= float(value) < math.inf:
        limit = f" from {least:g} up" if least > -math.inf else ""
        raise InputError(f"`{name}` must be a number{limit}, not {value!r}.")
    return float(value)


def as_integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = "up" if most == math.inf else f"to {most}"
        raise InputError(f"`{name}` must be a whole number from {least} {limit}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in (allowed := list(choices)):
        raise InputError(f"`{name}` must be {' or '.join(map(repr, allowed))}, not {value!r}.")
