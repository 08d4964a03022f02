"""The files that let a run resume an earlier one: saved strips, and receipts.

A receipt records that a scene is finished, and what was found in it. Both kinds are `.npz` files,
whose checksums reveal a truncated file. Each is tied to a key, a hash of the settings and the input
files, and is ignored by a run with another key.
"""

import hashlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.files import SCRATCH_PREFIX, map_paths
from hyperswath_core.scenes.raster_files import files_of
from hyperswath_runtime.archive.scene_scorer import SceneResults, StripArrays
from hyperswath_runtime.detections.record import Detections

RECEIPT = ".receipt.npz"
UNREADABLE = (OSError, EOFError, ValueError, KeyError, BadZipFile)


def key_of(*settings: object) -> str:
    """Return a hash of the settings, and of the sizes and times of the files that they name."""
    described = [map_paths(one, _describe_files) for one in settings]
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:32]


def _describe_files(path: Path) -> list[object]:
    """Describe the files of a path by their names, sizes and times.

    The ctime is included, since a repaired copy of a file may keep the original's mtime.
    """
    stamps = ((_name_size_mtime(file), file.stat().st_ctime_ns) for file in files_of(path))
    return [str(path.parent.resolve() / path.name), *stamps]


def _name_size_mtime(file: Path) -> tuple[str, int, int]:
    status = file.stat()
    return file.name, status.st_size, status.st_mtime_ns


def write_receipt(folder: Path, key: str, found: SceneResults) -> None:
    """Write a receipt that covers the files that are in `folder` now."""
    names = sorted(file.name for file in folder.iterdir())
    np.savez(
        folder / RECEIPT,
        names=names,
        seal=_fingerprint(folder, names, key),
        detections=found.detections.rows,
        classes=found.detections.classes,
        on_earth=found.detections.on_earth,
        thresholds=found.thresholds,
    )


def read_receipt(folder: Path, key: str) -> SceneResults | None:
    """Return an earlier run's results, or None if its key differs or its files have changed."""
    try:
        arrays = _read(folder / RECEIPT)
        if arrays["seal"] != _fingerprint(folder, arrays["names"].tolist(), key):
            return None
        classes, on_earth = arrays["classes"].tolist(), bool(arrays["on_earth"])
        detections = Detections(arrays["detections"], classes, on_earth)
        return SceneResults(detections, arrays["thresholds"], earlier=True)
    except UNREADABLE:
        return None


def _fingerprint(folder: Path, names: list[str], key: str) -> Array:
    """Return a text that changes if the key or any of the named files changes."""
    return np.array(ascii([key, *(_name_size_mtime(folder / name) for name in names)]))


class KeptStrips:
    """A scene's scored strips, saved in a scratch folder until the scene is finished."""

    def __init__(self, folder: Path, key: str) -> None:
        self.folder = folder / f"{SCRATCH_PREFIX}{key}"

    def put(self, strip: slice, arrays: StripArrays) -> None:
        np.savez(self._path(strip), *arrays)

    def get(self, strip: slice) -> StripArrays | None:
        """Return None if the strip is not there, or not whole."""
        try:
            return tuple(_read(self._path(strip)).values())
        except UNREADABLE:
            return None

    def remove(self, strip: slice) -> None:
        self._path(strip).unlink(missing_ok=True)

    def _path(self, strip: slice) -> Path:
        return self.folder / f"{strip.start}-{strip.stop}.npz"


def _read(path: Path) -> dict[str, Array]:
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)
