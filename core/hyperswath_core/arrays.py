"""The array type used in type hints, and a helper that cuts an axis into slices."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def spans(length: int, step: int) -> Iterator[slice]:
    """Yield consecutive slices, each at most `step` long, that cover `range(length)`."""
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))
