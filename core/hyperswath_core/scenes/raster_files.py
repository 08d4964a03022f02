"""Opening a file of any raster format as it is stored, and finding the files that belong to it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hyperswath_core.errors import InputError
from hyperswath_core.files import files_beside
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.array_files import open_mat, open_npy
from hyperswath_core.scenes.envi import DATA_SUFFIXES, data_file_of, header_of, open_envi
from hyperswath_core.scenes.geotiff import open_geotiff
from hyperswath_core.scenes.scene import Scene

TIFF_SUFFIXES = (".tif", ".tiff", ".gtiff")
TIFF_SIDECARS = (".tfw", ".tifw", ".tiffw", ".wld", ".tab", ".xml")  # GDAL reads a map from them
SUFFIXES = (".hdr", ".gz", ".mat", ".npy", *TIFF_SUFFIXES, *filter(None, DATA_SUFFIXES))


def file_and_variable(path: Path) -> tuple[Path, str]:
    """Split `x.mat:name` into the file and its MATLAB variable, which is "" for other paths."""
    named = re.fullmatch(r"(.*\.mat):([\w.]+)", path.name, re.I)
    return (path.with_name(named[1]), named[2]) if named else (path, "")


def files_of(path: Path) -> list[Path]:
    """Return the existing files that opening `path` would read, with the data file first."""
    path, header = file_and_variable(path)[0], None
    with suppress(ValueError, OSError):
        if path.suffix.lower() not in (".mat", ".npy"):
            header = path if path.suffix.lower() == ".hdr" else header_of(path)
        if header and (header == path or not path.is_file()):
            path = data_file_of(header)
    files = [path, header] if header else [path]
    if path.suffix.lower() in TIFF_SUFFIXES and path.is_file():
        files += (
            x for x in files_beside(path, f"{path.stem}.") if x.suffix.lower() in TIFF_SIDECARS
        )
    return [file for file in files if file.is_file()]


def stem_of(path: Path) -> str:
    """Return the name that a scene's files share: `x` for `x.hdr`, `x.img.gz` and `x.dat.hdr`."""
    name = file_and_variable(path)[0].name
    return re.sub(rf"(?<=.)({'|'.join(map(re.escape, SUFFIXES))})+$", "", name, flags=re.I)


def open_raster(
    path: Path,
    ranks: Sequence[int] = (3,),
    cut_short: bool = False,
    progress: Progress = no_progress,
) -> Scene:
    """Open a file as it is stored, with no references or scene options applied.

    `ranks` lists the numbers of dimensions that a MATLAB or NumPy array may have.
    """
    path, variable = file_and_variable(path)
    if not path.is_file():
        if os.path.lexists(path) or not path.parent.is_dir() or not (header := header_of(path)):
            raise InputError(f"There is no file {path}.")
        if header.stem.lower() != path.name.lower():
            raise InputError(f"There is no file {path}, though there is {header.name}.")
        path = header
    try:
        if path.suffix.lower() == ".mat":
            return open_mat(path, variable, ranks, progress)
        if path.suffix.lower() == ".npy":
            return open_npy(path, ranks)
        is_header = path.suffix.lower() == ".hdr"
        data, header = (data_file_of(path), path) if is_header else (path, header_of(path))
        if data.suffix.lower() in TIFF_SUFFIXES:
            return open_geotiff(path, data, header, progress)
        if header is None:
            raise ValueError("it has no ENVI header beside it, and is not .tif, .mat or .npy.")
        return open_envi(path, data, header, cut_short, progress)
    except ValueError as error:
        if isinstance(error, InputError) and f"{path.stem}." in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
