"""CURVE keys on disk: one folder for the runtime, and one for each client."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path
from shutil import copyfile

import zmq.auth
from zmq.utils import z85

from hyperswath_core.errors import InputError

RUNTIME = "runtime"
OWN, RUNTIME_PUBLIC, ALLOWED = "own.key_secret", "runtime.key", "allowed"


def make_keys(folder: Path, clients: Sequence[str]) -> None:
    """Make the runtime's keys unless they exist, and keys for each new client that it allows."""
    for name in clients:
        if not re.fullmatch(r"\w[\w-]*", name) or name == RUNTIME or clients.count(name) > 1:
            raise InputError(f"{name!r} cannot name a client: use letters and digits, once each.")
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists, and keys are never overwritten.")
    runtime = folder / RUNTIME
    if not runtime.exists():
        _make_pair(runtime)
    (runtime / ALLOWED).mkdir(exist_ok=True)
    for name in clients:
        copyfile(_make_pair(folder / name), runtime / ALLOWED / f"{name}.key")
        copyfile(runtime / "own.key", folder / name / RUNTIME_PUBLIC)


def read_key(path: Path) -> tuple[bytes, bytes | None]:
    """Return a key file's public key, and its secret key if it has one."""
    try:
        public, secret = zmq.auth.load_certificate(path)
        if any(len(z85.decode(key)) != 32 for key in (public, secret or public)):
            raise ValueError
    except (OSError, ValueError, KeyError, struct.error) as error:
        raise InputError(f"{path} is missing or is not a key from `hyperswath keys`.") from error
    return public, secret


def read_own(folder: Path) -> tuple[bytes, bytes]:
    """Return the public and secret keys of the runtime or client that owns `folder`."""
    public, secret = read_key(folder / OWN)
    if not secret:
        raise InputError(f"{folder / OWN} holds no secret key.")
    return public, secret


def _make_pair(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True)
    public, secret = zmq.auth.create_certificates(folder, "own")
    Path(secret).chmod(0o600)
    return Path(public)
