"""The list of all scenes' detections. It gives way where one scene's own list has its name."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from hyperswath_runtime.detection_files import STEM, Columns, of_all_scenes, write_detections

ASIDE = f"all-{STEM}"
SUFFIXES = (".geojson", ".csv")


def merged_list(output: Path) -> Path:
    usual = output / f"{STEM}.csv"
    return usual if _is_merged(usual) or not usual.exists() else usual.with_stem(ASIDE)


def write_merged(output: Path, found: Mapping[str, Columns], classes: Sequence[str]) -> None:
    names = [os.fsencode(name).decode(errors="replace") for name in found]
    labels, merged = {"scene": names, "class": classes}, of_all_scenes(list(found.values()))
    remove_merged(output)
    write_detections(output, merged, labels, merged_list(output).stem)


def remove_merged(output: Path) -> None:
    for listed in filter(_is_merged, (output / f"{stem}.csv" for stem in (STEM, ASIDE))):
        for suffix in SUFFIXES:
            listed.with_suffix(suffix).unlink(missing_ok=True)


def move_merged_aside(output: Path) -> None:
    if _is_merged(usual := output / f"{STEM}.csv"):
        for file in filter(Path.exists, map(usual.with_suffix, SUFFIXES)):
            file.replace(file.with_stem(ASIDE))


def _is_merged(listed: Path) -> bool:
    if not listed.is_file():
        return False
    with listed.open("rb") as file:
        return file.readline(99).startswith(b"scene,class,line,")
