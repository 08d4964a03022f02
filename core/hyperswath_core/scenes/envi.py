"""Opening ENVI files: pairing header and data file, checking the size, and memory-mapping it."""

import gzip
import logging
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.files import files_beside
from hyperswath_core.progress import Progress
from hyperswath_core.scenes import envi_header
from hyperswath_core.scenes.map_headers import grid_of_header
from hyperswath_core.scenes.mapped_files import track_mapping
from hyperswath_core.scenes.scene import Scene

log = logging.getLogger(__name__)

# The order in which each interleave stores the axes (lines, samples, bands).
INTERLEAVE_AXES = {"bil": (0, 2, 1), "bip": (0, 1, 2), "bsq": (2, 0, 1)}
DATA_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bil", ".bip", ".bsq", ".hyspex")
# Extensions of the other files that cameras and programs save under a scene's name.
NOT_DATA = {".hdr", ".png", ".jpg", ".jpeg", ".bmp", ".xml", ".txt", ".log", ".csv", ".json"}
NOT_DATA |= {".geojson", ".kml", ".kmz", ".sta", ".enp", ".ovr", ".prj", ".nav", ".times", ".lcf"}
NOT_DATA |= {".hsw", ".mat", ".npy", ".roi", ".zip"}


def header_of(data: Path) -> Path | None:
    """Find the header of the data file `x.dat`: `x.dat.hdr` or else `x.hdr`, in any letter case."""
    plain = data.with_suffix("") if data.suffix.lower() == ".gz" else data
    stems = data.name, plain.name, plain.stem
    siblings = sorted(files_beside(data, plain.stem), key=lambda path: path.stem not in stems)
    wanted = (f"{stem}.hdr".lower() for stem in stems)
    return next((path for name in wanted for path in siblings if path.name.lower() == name), None)


def data_file_of(header: Path) -> Path:
    """Find the data file that a header describes, preferring one with a usual extension."""
    stem = header.stem.lower()
    found = [
        (rest, path)
        for path in files_beside(header, stem)
        if (name := path.name.lower().removesuffix(".gz")).startswith(stem)
        and (rest := name[len(stem) :]) in ("", Path(name).suffix)
        and rest not in NOT_DATA
        and path.is_file()
        and (header_of(path) or header).samefile(header)
    ]
    paths = [path for rest, path in found if rest in DATA_SUFFIXES] or [path for _, path in found]
    paths = [path for path in paths if path.suffix.lower() != ".gz"] or paths
    if not paths:
        envi_header.read_fields(header)  # if this is no ENVI header, raise that error instead
        raise InputError(f"There is no data file beside {header}.")
    if len(paths) > 1:
        listed = ", ".join(path.name for path in paths)
        raise InputError(f"{header} could describe any of {listed}; give the data file's path.")
    return paths[0]


def open_envi(path: Path, data: Path, header: Path, cut_short: bool, progress: Progress) -> Scene:
    """Open an ENVI scene. `path` is the name that it is known by, in messages too.

    With `cut_short`, a truncated file opens up to its last complete line. A BIL or BIP recording
    that was never closed does so without it.
    """
    fields = envi_header.read_fields(header)
    shape = [whole_number(fields, key) for key in ("lines", "samples", "bands")]
    interleave = fields.get("interleave", "bsq" if shape[2] == 1 else "").split(";")[0]
    if (interleave := interleave.strip().lower()) not in INTERLEAVE_AXES:
        raise ValueError(f"the interleave must be bil, bip or bsq, not {interleave!r}.")
    dtype, offset = stored_dtype(fields), whole_number(fields, "header offset", 0)
    if any(fields.get(f"{kind} frame offsets", "").strip("0, ") for kind in ("major", "minor")):
        raise ValueError("frame offsets are not supported; convert it with `gdal_translate`.")
    if not shape[1] or not shape[2]:
        raise ValueError("the header gives no samples or no bands.")

    axes, line_bytes = INTERLEAVE_AXES[interleave], shape[1] * shape[2] * dtype.itemsize
    expected = offset + shape[0] * line_bytes
    gzipped = whole_number(fields, "file compression", 0) or data.suffix.lower() == ".gz"
    stored = _unzip(data, expected, progress) if gzipped else _map_bytes(data)
    strides = np.empty(3, object)
    strides[list(axes)] = [shape[axes[1]] * shape[axes[2]], shape[axes[2]], 1]
    strides *= dtype.itemsize
    unfinished_recording = fields.get("hyperswath recording") == "open" or (
        cut_short and not shape[0]
    )
    if len(stored) != expected:
        line_extent_bytes = (
            (shape[1] - 1) * strides[1] + (shape[2] - 1) * strides[2] + dtype.itemsize
        )
        whole_lines = max(0, (len(stored) - offset - line_extent_bytes) // max(1, strides[0]) + 1)
        short = len(stored) < expected
        if not (unfinished_recording and interleave != "bsq") and not (
            short and cut_short and whole_lines
        ):
            advice = f" If it was cut short, --cut-short opens its {whole_lines} whole lines."
            raise ValueError(
                f"the header calls for {expected:,} bytes and {data.name} has {len(stored):,}"
                f"{' once unpacked' if gzipped else ''}.{advice if short and whole_lines else ''}"
            )
        log.warning("%s was cut short; using its %d whole lines.", path, whole_lines)
        shape[0] = whole_lines
    if not shape[0]:
        raise ValueError("it holds no whole line.")
    order = "big" if dtype.str[0] == ">" else "little"
    return Scene(
        path,
        np.ndarray(shape, dtype, stored.data, offset, tuple(strides)),
        envi_header.bands(fields, shape[2]),
        envi_header.calibration(fields),
        grid_of_header(fields),
        f"ENVI, {interleave.upper()}, {order}-endian, in {data.name}",
        envi_header.names(fields),
        in_place=not gzipped,
    )


def whole_number(fields: Mapping[str, str], key: str, default: int | None = None) -> int:
    value = float(envi_header.number(fields, key, default))
    if value < 0 or not value.is_integer():
        raise ValueError(f"`{key}` must be a whole number, not {fields[key]}.")
    return int(value)


def stored_dtype(fields: Mapping[str, str]) -> np.dtype[Any]:
    code, order = whole_number(fields, "data type"), whole_number(fields, "byte order", 0)
    kinds = {number: kind for kind, number in DATA_TYPES.items()}
    if code not in kinds:
        raise ValueError(f"data type {code} is {'complex' if code in (6, 9) else 'unknown'}.")
    if order > 1:
        raise ValueError(f"the byte order must be 0 or 1, not {order}.")
    return np.dtype("<>"[order] + kinds[code])


def _map_bytes(data: Path) -> Array:
    return track_mapping(np.memmap(data, "u1", "r")) if data.stat().st_size else np.empty(0, "u1")


def _unzip(data: Path, expected: int, progress: Progress) -> Array:
    """Decompress into a temporary file and map its bytes, since gzip has no random access."""
    with gzip.open(data) as source, TemporaryFile() as plain:
        try:
            with suppress(EOFError):  # the caller detects truncation from the size
                while plain.tell() <= 2 * expected and plain.write(source.read1(1 << 22)):
                    progress(plain.tell(), expected)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{data.name} is not whole gzip data: {error}.") from error
        if plain.tell() > 2 * expected:
            raise ValueError(f"{data.name} unpacks to over twice the {expected:,} bytes expected.")
        plain.flush()
        return track_mapping(np.memmap(plain, "u1", "r")) if plain.tell() else np.empty(0, "u1")
