"""Reading spectrum files of any format, and choosing the entries to train from."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hyperswath_core.errors import InputError
from hyperswath_core.scenes import envi, envi_header
from hyperswath_core.spectra.asd import is_asd, read_asd
from hyperswath_core.spectra.classes import choose_classes, group_measurements, list_names
from hyperswath_core.spectra.envi_library import is_library, read_envi_library
from hyperswath_core.spectra.spectrum import Spectrum
from hyperswath_core.spectra.text_files import read_text_spectra

log = logging.getLogger(__name__)

MOST_CLASSES = 16  # with more materials than this, the user must choose
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".sig", ".sed")
# Files that may hold spectra, in a format that is not read.
UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".mat", ".npy", ".npz", ".spc", ".json", ".zip")


def read_spectra(paths: Sequence[Path], classes: Sequence[str] = ()) -> list[Spectrum]:
    """Read the files' entries, and label each with its class. `classes` picks entries by name."""
    distinct = {Path(path).resolve(): Path(path) for path in paths}.values()
    spectra = group_measurements([entry for path in distinct for entry in read_entries(path)])
    if classes:
        return choose_classes(spectra, classes)
    labels = list(dict.fromkeys(spectrum.label for spectrum in spectra))
    if len(labels) > MOST_CLASSES:
        holder = f"{paths[0]} holds" if len(distinct) == 1 else "The spectrum files hold"
        raise InputError(
            f"{holder} {len(labels):,} materials: {list_names(labels)}. Choose the targets with "
            "--class NAME, once for each. `hyperswath info FILE` lists every entry."
        )
    return spectra


def read_entries(path: Path) -> list[Spectrum]:
    """Read every entry of one file. Each is labelled with its own name."""
    if not path.is_file():
        raise InputError(
            f"{path} is a folder; give the spectrum files in it."
            if path.is_dir()
            else f"There is no file {path}."
        )
    try:
        entries = _read_by_format(path)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    except ValueError as error:
        if str(path) in str(error).split()[:1]:
            raise InputError(str(error)) from None
        raise InputError(f"Cannot read spectra from {path}: {error}") from None
    has_data = [bool(np.nan_to_num(entry.values).any()) for entry in entries]
    if not any(has_data):
        raise InputError(f"Every value in {path} is zero or missing.")
    if empty := [x.name for x, filled in zip(entries, has_data, strict=True) if not filled]:
        log.warning("Left out %s in %s: all zero or missing.", list_names(empty), path)
    return [entry for entry, filled in zip(entries, has_data, strict=True) if filled]


def is_spectrum_file(path: Path) -> bool:
    """Return whether a file should be read as spectra, rather than as a scene."""
    if path.suffix.lower() in (*TEXT_SUFFIXES, ".sli", ".asd"):
        return True
    with suppress(OSError, ValueError):  # opening it as a scene will report the fault
        if path.is_file():
            header = _header_of(path)
            return is_library(envi_header.read_fields(header)) if header else is_asd(path)
    return False


def _read_by_format(path: Path) -> list[Spectrum]:
    suffix = path.suffix.lower()
    if is_asd(path):
        return [read_asd(path)]
    if suffix in UNREAD_SUFFIXES:
        raise InputError(f"{suffix} files are not read as spectra. Save the table as CSV.")
    if header := _header_of(path):
        return read_envi_library(path, header)
    if suffix == ".sli":
        raise InputError(f"its header, {path.stem}.hdr, is not beside it.")
    return read_text_spectra(path)


def _header_of(path: Path) -> Path | None:
    if path.suffix.lower() in TEXT_SUFFIXES:  # a library's CSV copy often has the library's name
        return None
    return path if path.suffix.lower() == ".hdr" else envi.header_of(path)
