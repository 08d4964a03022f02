"""Finding and reading files, and writing them so that they are either whole or untouched."""

import os
import secrets
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from hyperswath_core.errors import InputError

Settings = TypeVar("Settings")
SCRATCH_PREFIX = ".unfinished-"  # begins the name of every scratch folder
SETTLED_S = 3  # some file systems keep times to two seconds
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def files_beside(path: Path, start: str) -> list[Path]:
    """What is in the folder of `path` and has a name that begins with `start`, in any case."""
    status, start = path.parent.stat(), start.lower()
    changed = max(status.st_mtime, status.st_ctime)
    # A folder of thousands of scenes is listed once, unless its time could hide a recent change.
    listing = _listing if time.time() - changed > SETTLED_S else _listing.__wrapped__
    names = listing(path.parent, (status.st_dev, status.st_ino, changed))
    first, stop = (
        bisect_left(names, text, key=str.lower) for text in (start, f"{start}\U0010ffff")
    )
    return sorted(path.parent / name for name in names[first:stop])


@lru_cache(16)
def _listing(folder: Path, state: tuple[float, ...]) -> list[str]:
    return sorted(os.listdir(folder), key=str.lower)  # noqa: PTH208


def map_paths(settings: Settings, change: Callable[[Path], Any]) -> Settings:
    """A copy of a dataclass with each path in it changed, at any depth."""
    if isinstance(settings, Path):
        return change(settings)  # type: ignore[no-any-return]
    if not is_dataclass(settings) or isinstance(settings, type):
        return settings
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    return replace(settings, **{name: map_paths(value, change) for name, value in values.items()})


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give the name of a folder for the results.")


def make_folder(folder: Path) -> None:
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_files(folder: Path, replaced: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder whose files move to `folder` if the block succeeds.

    The files named in `replaced` go first and a header arrives last, so that even a crash between
    two renames leaves no old file beside a new one.
    """
    make_folder(folder)
    with TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=folder) as scratch:
        yield Path(scratch)
        files = sorted(Path(scratch).iterdir(), key=lambda path: path.suffix == ".hdr")
        old = [folder / name for name in (*replaced, *(file.name for file in files))]
        if blocked := [path for path in old if path.is_dir()]:
            raise InputError(f"{blocked[0]} is a folder, and a result needs that name.")
        for path in old:
            path.unlink(missing_ok=True)
        for file in files:
            file.replace(folder / file.name)


def read_text(path: Path) -> str:
    """A text file as an editor or a spreadsheet saved it, in any of the ENCODINGS."""
    import chardet

    data = path.read_bytes()
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    try:
        return data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in a known encoding; save it as UTF-8.") from None
