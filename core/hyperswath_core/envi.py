"""Reading ENVI files: GDAL parses the header, and NumPy maps the data."""

import warnings
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.calibration import Calibration
from hyperswath_core.errors import InputError
from hyperswath_core.geo import MapGrid
from hyperswath_core.model import Bands
from hyperswath_core.scene import Scene

# The order in which each interleave stores the axes (lines, samples, bands).
AXES = {"bil": (0, 2, 1), "bip": (0, 1, 2), "bsq": (2, 0, 1)}
DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bil", ".bip", ".bsq")


def open_envi(path: Path) -> Scene:
    """`path` is the header or the data file."""
    import rasterio

    data = _data_file(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(data, driver="ENVI") as source:
                fields = {key.lower(): text for key, text in source.tags(ns="ENVI").items()}
                shape, dtype = (source.height, source.width, source.count), source.dtypes[0]
                crs, transform = source.crs, tuple(source.transform)[:6]
    except rasterio.errors.RasterioIOError as error:
        raise InputError(f"{path} cannot be read as an ENVI scene: {error}") from error
    try:
        cube = _map(data, shape, np.dtype(dtype), fields)
        scale, ignore = (fields.get(k) for k in ("reflectance_scale_factor", "data_ignore_value"))
        calibration = Calibration(scale=float(scale or 1), ignore=float(ignore) if ignore else None)
        good = _per_band(fields, "bbl", shape[2])
        bands = _bands(fields, shape[2])
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    grid = None
    if crs and (crs.is_projected or crs.is_geographic):
        stated = {"map info": fields["map_info"], "coordinate system string": f"{{{crs.wkt}}}"}
        grid = MapGrid(crs.wkt, transform, stated)
    return Scene(path, cube, bands, None if good is None else good != 0, calibration, grid)


def _data_file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() != ".hdr":
        return path
    for suffix in DATA_SUFFIXES:
        if (data := path.with_name(path.stem + suffix)).is_file():
            return data
    raise InputError(f"There is no data file beside {path}.")


def _map(data: Path, shape: tuple[int, ...], dtype: np.dtype, fields: dict[str, str]) -> Array:
    if dtype.kind == "c":
        raise ValueError("complex data is not a spectrum.")
    interleave = fields.get("interleave", "bsq").strip().lower()
    if interleave not in AXES:
        raise ValueError(f"the interleave {interleave!r} is not bil, bip or bsq.")
    axes, offset = AXES[interleave], int(fields.get("header_offset") or 0)
    expected, found = offset + int(np.prod(shape)) * dtype.itemsize, data.stat().st_size
    if fields.get("hyperswath_recording") == "open":
        line = shape[1] * shape[2] * dtype.itemsize
        shape = ((found - offset) // line, *shape[1:])
    elif found != expected:
        raise ValueError(f"the header calls for {expected:,} bytes and {data.name} has {found:,}.")
    dtype = dtype.newbyteorder(">" if int(fields.get("byte_order") or 0) else "<")
    stored = np.memmap(data, dtype, "r", offset, tuple(shape[axis] for axis in axes))
    return np.asarray(stored).transpose(np.argsort(axes))


def _per_band(fields: dict[str, str], key: str, bands: int) -> Array | None:
    values = np.array(fields.get(key, "").strip("{} ").replace(",", " ").split(), float)
    if len(values) not in (0, bands):
        raise ValueError(f"`{key}` has {len(values)} values for {bands} bands.")
    return values if len(values) else None


def _bands(fields: dict[str, str], count: int) -> Bands:
    centres, widths = _per_band(fields, "wavelength", count), _per_band(fields, "fwhm", count)
    if centres is None:
        return Bands()
    to_nm = 1000 if centres.max() < 100 else 1
    return Bands(centres * to_nm, None if widths is None else widths * to_nm)
