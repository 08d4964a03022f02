"""The scenes that some paths stand for, and the names of their results."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from hyperswath_core.errors import InputError
from hyperswath_core.scenes.envi import DATA_SUFFIXES
from hyperswath_core.scenes.raster_files import TIFF_SUFFIXES, file_and_variable, files_of, stem_of

log = logging.getLogger(__name__)

# Such a file is reported if it lacks a header. `.dat` and `.bin` are too often something else.
NEED_HEADER = set(DATA_SUFFIXES) - {"", ".dat", ".bin"}
RESULT = re.compile("(scores|descriptors)(-from-line-.*)?")
REFERENCE = re.compile("(dark|white)([-_ ]?ref(erence)?([-_ ].*)?|-from-line-.*)?")
GEOMETRY = re.compile("(.*)_(loc|obs|glt|igm)(_.*)?")
MOST_NAMED = 5
FilesFor = Callable[[Path], Sequence[Path]]  # the other files that are read for a scene


def find_scenes(paths: Sequence[Path], output: Path, files_for: FilesFor) -> dict[str, Path]:
    """Each scene, under the name of the subfolder for its results.

    A folder stands for the scenes in and under it, apart from results and what serves a scene.
    """
    # Each scene, and the folder that its name starts from.
    found: dict[object, tuple[Path, Path]] = {}
    for path in paths:
        for scene in _scenes_in(path, output, files_for) if path.is_dir() else [path]:
            found.setdefault(_identity(scene), (scene, path if path.is_dir() else path.parent))
    choices = [_names(scene, root) for scene, root in found.values()]
    uses = [Counter(map(str.casefold, names)) for names in zip(*choices, strict=True)]
    # A folder's other scenes keep their names when one joins it. Named files' grow together.
    skip = not any(map(Path.is_dir, paths)) and len(uses[0]) < len(found) == len(uses[1])
    named: dict[str, tuple[str, Path]] = {}
    for names, (scene, _) in zip(choices, found.values(), strict=True):
        free = [name for name, used in zip(names, uses, strict=True) if used[name.casefold()] == 1]
        name = names[1] if skip else (free or names)[0]
        if (other := named.setdefault(name.casefold(), (name, scene))[1]) != scene:
            raise InputError(f"{other} and {scene} have the same name, so would share a folder.")
    return dict(named.values())


def _names(scene: Path, root: Path) -> list[str]:
    """The shortest first."""
    whole = scene.relative_to(root).as_posix().replace(":", "_")
    short = whole if ":" in scene.name else whole.removesuffix(scene.suffix)
    return [
        f"{start}/{name}".lstrip("/")
        for name in (short, whole)
        for start in ("", root.resolve().name)
    ]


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
        names = ", ".join(str(path.relative_to(folder)) for path in left_out[:MOST_NAMED])
        more = f" and {len(left_out) - MOST_NAMED} more" if len(left_out) > MOST_NAMED else ""
        log.info("Left out of %s as references or geometry: %s%s.", folder, names, more)
    if not scenes:
        raise InputError(f"There is no ENVI, GeoTIFF, MATLAB or NumPy scene in {folder}.")
    return scenes


def _rasters(folder: Path, files: Sequence[str]) -> Iterator[Path]:
    """Headers, and files that need none. A TIFF with a header comes twice."""
    paths = [folder / name for name in sorted(files) if not name.startswith(".")]
    headed = {path.stem.lower() for path in paths if path.suffix.lower() == ".hdr"}
    for path in paths:
        plain = Path(path.name.lower().removesuffix(".gz"))
        has_header = not headed.isdisjoint([path.name.lower(), plain.name, plain.stem])
        whole = plain.suffix in (".hdr", ".mat", ".npy", *TIFF_SUFFIXES)
        if whole or (plain.suffix in NEED_HEADER and not has_header):
            yield path


def _identity(path: Path) -> tuple[Path, str]:
    """The same for a header and its data, by whatever way they are reached."""
    data = (files_of(path) or [path])[0]
    return data.parent.resolve() / data.name, file_and_variable(path)[1]


def _starts(stems: Sequence[str]) -> set[str]:
    """`a`, `a_b` and `a_b_c` for `a_b_c`."""
    return {start for stem in stems for start in accumulate(stem.split("_"), "{}_{}".format)}


def _unreadable(error: OSError) -> None:
    log.warning("Left out %s: %s.", error.filename, error.strerror)
