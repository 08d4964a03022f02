"""Using GDAL, through rasterio, without its noise on the terminal."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def gdal() -> Iterator[Any]:
    """Give rasterio, with GDAL's messages sent to the log and no warning about plain images."""
    import rasterio

    # Not in `catch_warnings`, since several threads open scenes at once.
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=PendingDeprecationWarning, module="rasterio|affine")
    with rasterio.Env():
        yield rasterio
