"""The list of all scenes' detections. It gives way where one scene's own list has its name."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hyperswath_runtime.detections.files import STEM, write_detections
from hyperswath_runtime.detections.record import Detections

SECOND_STEM = f"all-{STEM}"
SUFFIXES = (".geojson", ".csv")


def merged_list(output: Path) -> Path:
    usual = output / f"{STEM}.csv"
    return usual if _is_merged(usual) or not usual.exists() else usual.with_stem(SECOND_STEM)


def write_merged(output: Path, found: Mapping[str, Detections]) -> None:
    """`found` has each scene's detections, strongest first, under the name of its subfolder."""
    names = np.array([os.fsencode(name).decode(errors="replace") for name in found], object)
    scenes = names.repeat([len(detections) for detections in found.values()])
    merged = Detections.joined(list(found.values()))
    order = np.argsort(-merged.rows["peak"], kind="stable")
    remove_merged(output)
    write_detections(output, merged[order], merged_list(output).stem, scenes[order].tolist())


def remove_merged(output: Path) -> None:
    for listed in filter(_is_merged, (output / f"{stem}.csv" for stem in (STEM, SECOND_STEM))):
        for suffix in SUFFIXES:
            listed.with_suffix(suffix).unlink(missing_ok=True)


def move_merged_aside(output: Path) -> None:
    if _is_merged(usual := output / f"{STEM}.csv"):
        for file in filter(Path.exists, map(usual.with_suffix, SUFFIXES)):
            file.replace(file.with_stem(SECOND_STEM))


def _is_merged(listed: Path) -> bool:
    if not listed.is_file():
        return False
    with listed.open("rb") as file:
        return file.readline(99).startswith(b"scene,class,line,")
