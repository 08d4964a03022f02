"""Reading the binary files of ASD spectrometers.

The package pyASDReader is not used, because importing it writes a log file to the working folder
and takes over the program's logging.
"""

import logging
import re
import struct
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.spectra import units
from hyperswath_core.spectra.spectrum import Quantity, Spectrum

log = logging.getLogger(__name__)

HEADER_BYTES = 484
MAX_READ_BYTES = 2 << 20  # more than two spectra of the most channels that a header can state
# From byte 186: the kind of data, the first wavelength, the step, the number type, the channels.
FIELDS_AT, FIELDS = 186, struct.Struct("<B4xffB4xH")
# After the spectrum: whether a white reference was taken, two times, and a comment's length.
REFERENCE_HEADER = struct.Struct("<H16xH")
NUMBER_TYPES = {0: "<f4", 2: "<f8"}
RAW, REFLECTANCE, RADIANCE, IRRADIANCE, ABSOLUTE_REFLECTANCE = 0, 1, 2, 4, 8


def is_asd(path: Path) -> bool:
    """Tell an ASD file by its first bytes. Older ones end in a number, as in `jacket.001`."""
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    return bool(re.match(rb"ASD|as[d\d]", start)) and b"\0" in start


def read_asd(path: Path) -> Spectrum:
    """Read a file. One with a white reference gives reflectance: the target over the reference."""
    with path.open("rb") as file:
        data = file.read(MAX_READ_BYTES)
    _check_length(data, HEADER_BYTES)
    kind, first_nm, step_nm, number_type, channels = FIELDS.unpack_from(data, FIELDS_AT)
    is_plausible = 100 <= first_nm < 1e5 and 0 < step_nm < 1e3 and channels > 1
    if number_type not in NUMBER_TYPES or not is_plausible:
        raise InputError("its ASD header is damaged, or of a kind that is not supported.")
    if kind not in (RAW, REFLECTANCE, RADIANCE, IRRADIANCE, ABSOLUTE_REFLECTANCE):
        raise InputError("it holds neither reflectance, radiance nor counts.")
    dtype = NUMBER_TYPES[number_type]
    values, end = _read_values(data, HEADER_BYTES, dtype, channels)

    quantity: Quantity = "reflectance" if kind in (REFLECTANCE, ABSOLUTE_REFLECTANCE) else "other"
    # The first version stores the finished values. Later ones store counts, whatever the kind.
    if data[:3] != b"ASD":
        _check_length(data, end + REFERENCE_HEADER.size)
        has_reference, comment_bytes = REFERENCE_HEADER.unpack_from(data, end)
        start = end + REFERENCE_HEADER.size + comment_bytes
        reference, _ = _read_values(data, start, dtype, channels)
        if (has_reference or quantity == "reflectance") and (reference > 0).any():
            with np.errstate(all="ignore"):
                values = units.mark_no_data(np.where(reference > 0, values / reference, np.nan))
            quantity = "reflectance"
        elif kind != RAW:
            raise InputError(
                "it holds counts with no white reference. Export its reflectance or radiance as "
                "text with the spectrometer's software."
            )
    if kind == RAW and quantity == "other":
        log.warning("%s has no white reference, so it holds the spectrometer's raw counts.", path)
    name = path.name if path.suffix[1:].isdecimal() else path.stem
    wavelength_nm = first_nm + step_nm * np.arange(channels)
    return Spectrum(name, name, values, wavelength_nm, quantity, str(path))


def _read_values(data: bytes, start: int, dtype: str, channels: int) -> tuple[Array, int]:
    """Return the spectrum that starts at a byte, and the byte after it."""
    end = start + channels * np.dtype(dtype).itemsize
    _check_length(data, end)
    return units.mark_no_data(np.frombuffer(data, dtype, channels, start)), end


def _check_length(data: bytes, needed: int) -> None:
    if len(data) < needed:
        raise InputError(f"it is cut short: it has {len(data):,} bytes and needs {needed:,}.")
