"""Writing files so that they are either whole or untouched."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hyperswath_core.errors import InputError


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
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give the name of a folder for the results.")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        yield Path(scratch)
        files = sorted(Path(scratch).iterdir(), key=lambda path: path.suffix == ".hdr")
        old = [folder / name for name in (*replaced, *(file.name for file in files))]
        if blocked := [path for path in old if path.is_dir()]:
            raise InputError(f"{blocked[0]} is a folder, and a result needs that name.")
        for path in old:
            path.unlink(missing_ok=True)
        for file in files:
            file.replace(folder / file.name)
