"""What lets a run take up an earlier one: finished strips, and a receipt for a finished scene.

Both are `.npz` files, whose checksums show one that was cut short. Either counts only under the
key of the same settings and the same input files.
"""

import hashlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.files import SCRATCH_PREFIX, map_paths
from hyperswath_core.scenes.raster_files import files_of
from hyperswath_runtime.archive.scene_scorer import SceneResults
from hyperswath_runtime.detections.record import Detections

RECEIPT = ".receipt.npz"
UNREADABLE = (OSError, EOFError, ValueError, KeyError, BadZipFile)


def key_of(*settings: object) -> str:
    """It changes with the settings, and with the size or time of a file that they name."""
    described = [map_paths(one, _files_of) for one in settings]
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:32]


def _files_of(path: Path) -> list[object]:
    """With the time of the last change of any kind, since a repaired copy may keep the other."""
    stamps = ((_stamp(file), file.stat().st_ctime_ns) for file in files_of(path))
    return [str(path.parent.resolve() / path.name), *stamps]


def _stamp(file: Path) -> tuple[str, int, int]:
    status = file.stat()
    return file.name, status.st_size, status.st_mtime_ns


def write_receipt(folder: Path, key: str, found: SceneResults) -> None:
    """For the files that are in `folder` now."""
    names = sorted(file.name for file in folder.iterdir())
    np.savez(
        folder / RECEIPT,
        names=names,
        seal=_seal(folder, names, key),
        detections=found.detections.rows,
        classes=found.detections.classes,
        on_earth=found.detections.on_earth,
        thresholds=found.thresholds,
    )


def read_receipt(folder: Path, key: str) -> SceneResults | None:
    """What was found, if the results are as a run with this key left them."""
    try:
        arrays = _read(folder / RECEIPT)
        if arrays["seal"] != _seal(folder, arrays["names"].tolist(), key):
            return None
        classes, on_earth = arrays["classes"].tolist(), bool(arrays["on_earth"])
        detections = Detections(arrays["detections"], classes, on_earth)
        return SceneResults(detections, arrays["thresholds"], earlier=True)
    except UNREADABLE:
        return None


def _seal(folder: Path, names: list[str], key: str) -> Array:
    return np.array(ascii([key, *(_stamp(folder / name) for name in names)]))


class KeptStrips:
    def __init__(self, folder: Path, key: str) -> None:
        self.folder = folder / f"{SCRATCH_PREFIX}{key}"

    def put(self, strip: slice, values: Array) -> None:
        np.savez(self._path(strip), values=values)

    def get(self, strip: slice) -> Array:
        return _read(self._path(strip))["values"]

    def has(self, strip: slice) -> bool:
        try:
            self.get(strip)
        except UNREADABLE:
            return False
        return True

    def _path(self, strip: slice) -> Path:
        return self.folder / f"{strip.start}-{strip.stop}.npz"


def _read(path: Path) -> dict[str, Array]:
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)
