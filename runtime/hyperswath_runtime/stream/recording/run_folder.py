"""A run's folder and its summary. Nothing that exists is overwritten."""

from itertools import count
from pathlib import Path

import msgspec

from hyperswath_core.files import atomic_path
from hyperswath_runtime.detections.files import RECORD_FILE
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.recording.reader import LINES_FILE, START_FILE
from hyperswath_runtime.stream.recording.syncer import sync_folder

SUMMARY = "summary.json"
RESULTS = (
    *(SUMMARY, START_FILE, LINES_FILE, RECORD_FILE, "gaps.csv", "detections.*"),
    *("raw*", "scores*", "dark*", "white*", "stream-*"),
)


def claim_folder(folder: Path) -> Path:
    """Reserve a folder for the run by creating its summary file, and return that folder.

    It is `folder` if nothing there has the name of a result, or else a new folder inside it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if any(any(folder.glob(pattern)) for pattern in RESULTS):
        folder = next(path for n in count(2) if not (path := folder / f"run-{n:04}").exists())
        folder.mkdir()
    with (folder / SUMMARY).open("x") as file:
        file.write("{}")
    for parent in folder.resolve().parents:
        sync_folder(parent)
    return folder


def write_summary(folder: Path, summary: wire.Header) -> None:
    with atomic_path(folder / SUMMARY) as scratch:
        scratch.write_bytes(msgspec.json.format(wire.encode(summary), indent=1))
    sync_folder(folder)
