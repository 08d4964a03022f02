"""The merged list, which holds the detections of all scenes.

It is named `detections`, or `all-detections` if the folder already has a single scene's
`detections.csv`.
"""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hyperswath_runtime.detections.files import STEM, write_detections
from hyperswath_runtime.detections.record import Detections

FALLBACK_STEM = f"all-{STEM}"
SUFFIXES = (".geojson", ".csv")


def merged_list(output: Path) -> Path:
    """Return the path that the merged CSV file has, or will have, in `output`."""
    path = output / f"{STEM}.csv"
    return path if _is_merged(path) or not path.exists() else path.with_stem(FALLBACK_STEM)


def write_merged(output: Path, found: Mapping[str, Detections]) -> None:
    """Write the merged list, replacing any earlier one.

    `found` maps the name of each scene's subfolder to its detections, strongest first.
    """
    names = np.array([os.fsencode(name).decode(errors="replace") for name in found], object)
    scenes = names.repeat([len(detections) for detections in found.values()])
    merged = Detections.joined(list(found.values()))
    order = np.argsort(-merged.rows["peak"], kind="stable")
    remove_merged(output)
    write_detections(output, merged[order], merged_list(output).stem, scenes[order].tolist())


def remove_merged(output: Path) -> None:
    for csv_path in filter(_is_merged, (output / f"{stem}.csv" for stem in (STEM, FALLBACK_STEM))):
        for suffix in SUFFIXES:
            csv_path.with_suffix(suffix).unlink(missing_ok=True)


def move_merged_aside(output: Path) -> None:
    """Rename a merged list to `all-detections`, so that a single scene's list cannot replace it."""
    if _is_merged(csv_path := output / f"{STEM}.csv"):
        for file in filter(Path.exists, map(csv_path.with_suffix, SUFFIXES)):
            file.replace(file.with_stem(FALLBACK_STEM))


def _is_merged(csv_path: Path) -> bool:
    if not csv_path.is_file():
        return False
    with csv_path.open("rb") as file:
        return file.readline(99).startswith(b"scene,class,line,")
