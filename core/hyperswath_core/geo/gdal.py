"""Using GDAL, through rasterio, without letting it print to the terminal."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def gdal() -> Iterator[Any]:
    """Yield rasterio, with GDAL's messages sent to the log and no warning for unmapped images."""
    import rasterio

    # `catch_warnings` is not thread-safe, and several threads open scenes at once.
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=PendingDeprecationWarning, module="rasterio|affine")
    with rasterio.Env():
        yield rasterio
