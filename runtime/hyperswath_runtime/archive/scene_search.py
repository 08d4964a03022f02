"""Finding the scenes in the given files and folders, and naming their result folders."""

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

# A file with one of these suffixes is reported if it lacks a header. `.dat` and `.bin` are left
# out, because such files are too often something else.
NEED_HEADER = set(DATA_SUFFIXES) - {"", ".dat", ".bin"}
# The stems of rasters that are not scenes: results, dark and white references, and geometry files.
RESULT = re.compile("(scores|descriptors)(-from-line-.*)?")
REFERENCE = re.compile("(dark|white)([-_ ]?ref(erence)?([-_ ].*)?|-from-line-.*)?")
GEOMETRY = re.compile("(.*)_(loc|obs|glt|igm)(_.*)?")
MAX_LISTED = 5
FilesFor = Callable[[Path], Sequence[Path]]  # the other files that are read for a scene


def find_scenes(paths: Sequence[Path], output: Path, files_for: FilesFor) -> dict[str, Path]:
    """Return the path of each scene, keyed by the name of the subfolder for its results.

    Folders are searched recursively. The search skips earlier results, and files that only support
    a scene, such as its references and geometry.
    """
    # The values are each scene's path, and the folder that its name is relative to.
    found: dict[object, tuple[Path, Path]] = {}
    for path in paths:
        for scene in _scenes_in(path, output, files_for) if path.is_dir() else [path]:
            found.setdefault(_identity(scene), (scene, path if path.is_dir() else path.parent))
    choices = [_candidate_names(scene, root) for scene, root in found.values()]
    counts = [Counter(map(str.casefold, names)) for names in zip(*choices, strict=True)]
    # In a folder, each scene takes its shortest unique name, so that adding a scene leaves
    # unrelated ones' names alone. If only files were given and some names clash, all get their
    # folder's name as a prefix, provided that this tells them apart.
    prefix_all = not any(map(Path.is_dir, paths)) and len(counts[0]) < len(found) == len(counts[1])
    named: dict[str, tuple[str, Path]] = {}
    for names, (scene, _) in zip(choices, found.values(), strict=True):
        unique = [
            name for name, count in zip(names, counts, strict=True) if count[name.casefold()] == 1
        ]
        name = names[1] if prefix_all else (unique or names)[0]
        if (other := named.setdefault(name.casefold(), (name, scene))[1]) != scene:
            raise InputError(f"{other} and {scene} have the same name, so would share a folder.")
    return dict(named.values())


def _candidate_names(scene: Path, root: Path) -> list[str]:
    """List the possible names of a scene's result folder, the most preferred first.

    They are its path below `root` without and then with its suffix, each first alone and then
    prefixed by the name of `root`.
    """
    whole = scene.relative_to(root).as_posix().replace(":", "_")
    short = whole if ":" in scene.name else whole.removesuffix(scene.suffix)
    return [
        f"{prefix}/{name}".lstrip("/")
        for name in (short, whole)
        for prefix in ("", root.resolve().name)
    ]


def _scenes_in(folder: Path, output: Path, files_for: FilesFor) -> list[Path]:
    seen = {output.resolve()} - {folder.resolve()}  # links may lead to a folder twice
    scenes: list[Path] = []
    left_out: list[Path] = []
    for name, subfolders, files in os.walk(folder, onerror=_warn_unreadable, followlinks=True):
        if (real := Path(name).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith("."))
        rasters = {path: stem_of(path).lower() for path in _rasters(Path(name), files)}
        prefixes = _prefixes([stem for stem in rasters.values() if not GEOMETRY.fullmatch(stem)])
        for path, stem in rasters.items():
            geometry = GEOMETRY.fullmatch(stem)
            if RESULT.fullmatch(stem):
                continue
            is_scene = not (REFERENCE.fullmatch(stem) or (geometry and geometry[1] in prefixes))
            (scenes if is_scene else left_out).append(path)
    supporting = set(map(_identity, {file for scene in scenes for file in files_for(scene)}))
    scenes = [scene for scene in scenes if _identity(scene) not in supporting]
    if left_out:
        names = ", ".join(str(path.relative_to(folder)) for path in left_out[:MAX_LISTED])
        more = f" and {len(left_out) - MAX_LISTED} more" if len(left_out) > MAX_LISTED else ""
        log.info("Left out of %s as references or geometry: %s%s.", folder, names, more)
    if not scenes:
        raise InputError(f"There is no ENVI, GeoTIFF, MATLAB or NumPy scene in {folder}.")
    return scenes


def _rasters(folder: Path, files: Sequence[str]) -> Iterator[Path]:
    """Yield ENVI headers, files that need no header, and data files whose header is missing.

    A TIFF that also has a header is yielded twice, once under each name.
    """
    paths = [folder / name for name in sorted(files) if not name.startswith(".")]
    headed = {path.stem.lower() for path in paths if path.suffix.lower() == ".hdr"}
    for path in paths:
        plain = Path(path.name.lower().removesuffix(".gz"))
        has_header = not headed.isdisjoint([path.name.lower(), plain.name, plain.stem])
        self_describing = plain.suffix in (".hdr", ".mat", ".npy", *TIFF_SUFFIXES)
        if self_describing or (plain.suffix in NEED_HEADER and not has_header):
            yield path


def _identity(path: Path) -> tuple[Path, str]:
    """Return a key that is the same for a header and its data, by whichever path they are named."""
    data = (files_of(path) or [path])[0]
    return data.parent.resolve() / data.name, file_and_variable(path)[1]


def _prefixes(stems: Sequence[str]) -> set[str]:
    """Return the prefixes of the stems: `a`, `a_b` and `a_b_c` for `a_b_c`."""
    return {start for stem in stems for start in accumulate(stem.split("_"), "{}_{}".format)}


def _warn_unreadable(error: OSError) -> None:
    log.warning("Left out %s: %s.", error.filename, error.strerror)
