"""Reading ENVI spectral libraries, in which each line of the data file is one spectrum."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.scenes import envi, envi_header
from hyperswath_core.spectra import units
from hyperswath_core.spectra.spectrum import Spectrum

MAX_VALUES, MAX_ENTRIES = 50_000_000, 100_000


def is_library(fields: Mapping[str, str]) -> bool:
    return "spectral library" in fields.get("file type", "").lower() or "spectra names" in fields


def read_envi_library(path: Path, header: Path) -> list[Spectrum]:
    """Read a library, or a cube of one pixel. `path` is its header or its data file."""
    fields = envi_header.read_fields(header)
    lines, samples = (envi.whole_number(fields, key) for key in ("lines", "samples"))
    bands = envi.whole_number(fields, "bands", 1)
    is_list = bands == 1 and (is_library(fields) or path.suffix.lower() == ".sli")
    if not is_list and (lines, samples) != (1, 1):
        raise InputError("it is an image, not a spectral library.")
    data = envi.data_file_of(header) if path == header else path
    values = _read_values(data, fields, lines, samples * bands)

    library_bands = envi_header.bands(fields, values.shape[1])
    if library_bands.good is not None:
        values[:, ~library_bands.good] = np.nan
    wavelength_nm = library_bands.wavelength_nm
    if wavelength_nm is not None and wavelength_nm[0] > wavelength_nm[-1]:
        wavelength_nm, values = wavelength_nm[::-1], values[:, ::-1]

    heading = fields.get("z plot titles", "").partition(",")[2].strip()
    if units.UNUSABLE.search(heading):
        raise InputError(f"it holds {heading!r}, and a camera sees reflectance or radiance.")
    quantity, scale = units.find_scale(heading, values, wavelength_nm is not None)
    # Some programs write a factor of 1 whatever the data is, so that says nothing.
    if (stated := envi_header.calibration(fields).scale) != 1:
        quantity, scale = "other" if quantity == "other" else "reflectance", stated
    values /= scale
    return [
        Spectrum(name, name, row, wavelength_nm, quantity, str(path))
        for name, row in zip(_names(fields, lines, data), values, strict=True)
    ]


def _read_values(data: Path, fields: Mapping[str, str], entries: int, bands: int) -> Array:
    if not entries or not bands:
        raise InputError("it holds no spectra.")
    if entries > MAX_ENTRIES or entries * bands > MAX_VALUES:
        raise InputError(
            f"its {entries:,} spectra of {bands:,} bands are too many. Save the ones that you "
            "need as a smaller library."
        )
    dtype, offset = envi.stored_dtype(fields), envi.whole_number(fields, "header offset", 0)
    expected, size = offset + entries * bands * dtype.itemsize, data.stat().st_size
    if size != expected:
        raise InputError(f"the header calls for {expected:,} bytes and {data.name} has {size:,}.")
    stored = np.fromfile(data, dtype, offset=offset).reshape(entries, bands)
    values = units.mark_no_data(stored)
    if (ignore := envi_header.calibration(fields).ignore) is not None:
        with np.errstate(over="ignore"):
            values[stored == ignore] = np.nan
    return values


def _names(fields: Mapping[str, str], entries: int, data: Path) -> list[str]:
    if "spectra names" not in fields:
        if entries > 1:
            raise InputError("its header has no `spectra names`, so its entries have no classes.")
        return [data.stem]
    names = [name.strip() for name in fields["spectra names"].rstrip(", ").split(",")]
    if len(names) != entries or not all(names):
        raise InputError(
            f"`spectra names` has {sum(map(bool, names))} names for {entries} spectra. A name "
            "cannot hold a comma."
        )
    return names
