"""The scenes that some paths stand for, and the names of their results."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from hyperswath_core.errors import InputError
from hyperswath_core.open_scene import TIFF_SUFFIXES, stem_of

log = logging.getLogger(__name__)

DATA_SUFFIXES = {
    ".img",
    ".raw",
    ".bil",
    ".bip",
    ".bsq",
    ".hyspex",
}  # reported if they lack a header
RESULT = re.compile("scores|descriptors")
REFERENCE = re.compile("dark|white|(dark|white)ref(erence)?(_.*)?")
GEOMETRY = re.compile("(.*)_(loc|obs|glt|igm)(_.*)?")
LISTED = 5
FilesFor = Callable[[Path], Sequence[Path]]  # the other files that are read for a scene


def find_scenes(paths: Sequence[Path], output: Path, files_for: FilesFor) -> dict[str, Path]:
    """Each scene, under the name of the subfolder for its results.

    A folder stands for the scenes in and under it, apart from results and what serves a scene.
    """
    found: list[tuple[Path, Path]] = []  # the folder that a name starts from, and the scene
    for path in paths:
        scenes = _scenes_in(path, output, files_for) if path.is_dir() else [path]
        found += [(path if path.is_dir() else path.parent, scene) for scene in scenes]
    whole = [scene.relative_to(root).as_posix().replace(":", "_") for root, scene in found]
    short = [
        name if ":" in scene.name else name.removesuffix(scene.suffix)
        for name, (_, scene) in zip(whole, found, strict=True)
    ]
    roots = [root.resolve().name for root, _ in found]
    for names in (short, whole) if any(map(Path.is_dir, paths)) else (short,):
        for choice in (names, [f"{r}/{n}".lstrip("/") for r, n in zip(roots, names, strict=True)]):
            if len({name.casefold() for name in choice}) == len(found):
                return {name: scene for name, (_, scene) in zip(choice, found, strict=True)}
    raise InputError("Two scenes have the same name, so their results would share a folder.")


def _scenes_in(folder: Path, output: Path, files_for: FilesFor) -> list[Path]:
    seen = {output.resolve()} - {folder.resolve()}  # links may lead to a folder twice
    scenes: list[Path] = []
    left_out: list[Path] = []
    for name, subfolders, files in os.walk(folder, onerror=_unreadable, followlinks=True):
        if (real := Path(name).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith("."))
        rasters = {path: stem_of(path).lower() for path in _rasters(Path(name), files)}
        starts = _starts([stem for stem in rasters.values() if not GEOMETRY.fullmatch(stem)])
        for path, stem in rasters.items():
            geometry = GEOMETRY.fullmatch(stem)
            if RESULT.fullmatch(stem):
                continue
            is_scene = not (REFERENCE.fullmatch(stem) or (geometry and geometry[1] in starts))
            (scenes if is_scene else left_out).append(path)
    serving = set(map(_identity, {file for scene in scenes for file in files_for(scene)}))
    scenes = [scene for scene in scenes if _identity(scene) not in serving]
    if left_out:
        names = ", ".join(str(path.relative_to(folder)) for path in left_out[:LISTED])
        more = f" and {len(left_out) - LISTED} more" if len(left_out) > LISTED else ""
        log.info("Left out of %s as references or geometry: %s%s.", folder, names, more)
    if not scenes:
        raise InputError(f"There is no ENVI, GeoTIFF, MATLAB or NumPy scene in {folder}.")
    return scenes


def _rasters(folder: Path, files: Sequence[str]) -> Iterator[Path]:
    """One path for each: its header, where it has one."""
    paths = [folder / name for name in sorted(files) if not name.startswith(".")]
    headed = {path.stem.lower() for path in paths if path.suffix.lower() == ".hdr"}
    for path in paths:
        plain = Path(path.name.lower().removesuffix(".gz"))
        has_header = not headed.isdisjoint([path.name.lower(), plain.name, plain.stem])
        if plain.suffix in (".hdr", ".mat", ".npy") or (
            plain.suffix in {*TIFF_SUFFIXES, *DATA_SUFFIXES} and not has_header
        ):
            yield path


def _identity(path: Path) -> Path:
    return path.parent.resolve() / stem_of(path).lower()


def _starts(stems: Sequence[str]) -> set[str]:
    """`a`, `a_b` and `a_b_c` for `a_b_c`."""
    return {start for stem in stems for start in accumulate(stem.split("_"), "{}_{}".format)}


def _unreadable(error: OSError) -> None:
    log.warning("Left out %s: %s.", error.filename, error.strerror)
