"""Finding and reading files, and writing them atomically so that none is left half-written."""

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
MTIME_MARGIN_S = 3  # some file systems round modification times to two seconds
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def files_beside(path: Path, prefix: str) -> list[Path]:
    """List the entries of `path`'s folder whose names begin with `prefix`, ignoring case."""
    status, prefix = path.parent.stat(), prefix.lower()
    changed_at = max(status.st_mtime, status.st_ctime)
    # The listing is cached, since a folder may hold thousands of scenes. The cache is bypassed if
    # the folder changed so recently that a further change could leave the same timestamp.
    listing = (
        _cached_listing
        if time.time() - changed_at > MTIME_MARGIN_S
        else _cached_listing.__wrapped__
    )
    names = listing(path.parent, (status.st_dev, status.st_ino, changed_at))
    first, stop = (
        bisect_left(names, text, key=str.lower) for text in (prefix, f"{prefix}\U0010ffff")
    )
    return sorted(path.parent / name for name in names[first:stop])


@lru_cache(16)
def _cached_listing(folder: Path, state: tuple[float, ...]) -> list[str]:
    """List a folder. `state` is only part of the cache key, so a changed folder is listed again."""
    return sorted(os.listdir(folder), key=str.lower)  # noqa: PTH208


def map_paths(settings: Settings, change: Callable[[Path], Any]) -> Settings:
    """Return a copy of a dataclass with `change` applied to each Path, in nested ones too."""
    if isinstance(settings, Path):
        return change(settings)  # type: ignore[no-any-return]
    if not is_dataclass(settings) or isinstance(settings, type):
        return settings
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    return replace(settings, **{name: map_paths(value, change) for name, value in values.items()})


def check_folder(folder: Path) -> None:
    """Raise InputError if `folder` exists and is not a folder."""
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
    """Yield a scratch folder whose files move to `folder` if the `with` block succeeds.

    The old files, including those named in `replaced`, are deleted first, and ENVI headers are
    moved last. So even a crash between two renames leaves no old file beside a new one.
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
    """Read a text file, detecting which of the ENCODINGS an editor or spreadsheet saved it in."""
    import chardet

    data = path.read_bytes()
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    try:
        return data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in a known encoding; save it as UTF-8.") from None
