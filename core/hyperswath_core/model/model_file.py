"""The `.hsw` file: a ZIP of a JSON manifest, `.npy` arrays and the teacher's ONNX graph."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO, get_args

import numpy as np

from hyperswath_core.errors import InputError
from hyperswath_core.files import atomic_path
from hyperswath_core.model.model import AdaptationPrior, Mode, Model, TeacherGraph, TrainingMemory
from hyperswath_core.model.parity import ModelTestVectors
from hyperswath_core.model.student import Student
from hyperswath_core.model.thresholds import Thresholds
from hyperswath_core.sensor.bands import Bands

FORMAT = "hyperswath-model"
VERSION = 3
MAX_BYTES = 256 << 20
MANIFEST, CHECKSUMS = "manifest.json", "checksums.json"


def save_model(model: Model, path: Path) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(model_to_bytes(model))


def model_to_bytes(model: Model) -> bytes:
    """Return the contents of the model's file."""
    members: dict[str, bytes] = {}
    manifest = {"format": FORMAT, "version": VERSION, "model": _store(model, "", members)}
    members[MANIFEST] = json.dumps(manifest, indent=1).encode()
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    members[CHECKSUMS] = json.dumps(checksums, indent=1).encode()
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so the same model always produces the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def load_model(path: Path) -> Model:
    with path.open("rb") as file:
        return _load(file, str(path))


def model_from_bytes(data: bytes | memoryview) -> Model:
    """Load a model from the contents of a model file, such as those received over a socket."""
    return _load(io.BytesIO(data), "The file")


def _load(file: BinaryIO, source: str) -> Model:
    try:
        with zipfile.ZipFile(file) as archive:
            return _read(archive, source)
    except InputError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(KeyError, TypeError, ValueError),
    ) as error:
        raise InputError(f"{source} is damaged or is not a Hyperswath model: {error}") from error


def _store(value: Any, name: str, members: dict[str, bytes]) -> Any:
    """Return `value` ready for JSON. Each array or graph moves to `members`, leaving its name."""
    if isinstance(value, bytes):
        members[f"{name}.onnx"] = value
        return {"member": f"{name}.onnx"}
    if isinstance(value, np.ndarray):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
        return {"member": f"{name}.npy"}
    if hasattr(value, "__dataclass_fields__"):
        value = {f.name: getattr(value, f.name) for f in fields(value) if f.name != "id"}
    if isinstance(value, dict):
        return {k: _store(v, f"{name}/{k}".lstrip("/"), members) for k, v in value.items()}
    return value


def _read(archive: zipfile.ZipFile, source: str) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MB")
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError(f"its format is {manifest['format']!r}")
    if manifest["version"] > VERSION:
        raise InputError(
            f"{source} has model format {manifest['version']}, which is newer than this Hyperswath "
            f"reads (up to {VERSION}). Upgrade Hyperswath."
        )
    checksums = archive.read(CHECKSUMS)
    members = {}
    for name, checksum in json.loads(checksums).items():
        members[name] = archive.read(name)
        if hashlib.sha256(members[name]).hexdigest() != checksum:
            raise ValueError(f"the checksum of {name} is wrong")

    def resolve(entry: dict[str, Any]) -> Any:
        if set(entry) != {"member"}:
            return entry
        data = members[entry["member"]]
        is_array = entry["member"].endswith(".npy")
        return np.load(io.BytesIO(data), allow_pickle=False) if is_array else data

    stored = json.loads(members[MANIFEST], object_hook=resolve)["model"]
    return Model(
        classes=tuple(stored["classes"]),
        bands=Bands(**stored["bands"]),
        student=Student(**stored["student"]),
        teacher=TeacherGraph(**stored["teacher"]),
        thresholds={mode: Thresholds(**stored["thresholds"][mode]) for mode in get_args(Mode)},
        vectors={mode: _vectors(stored["vectors"][mode]) for mode in get_args(Mode)},
        targets=stored["targets"],
        spread=stored["spread"],
        training=stored["training"],
        picks=stored["picks"],
        examples=stored["examples"],
        adaptation=_adaptation(stored.get("adaptation")),
        memory=TrainingMemory(**memory) if (memory := stored.get("memory")) else None,
        id=hashlib.sha256(checksums).hexdigest()[:12],
    )


def _vectors(stored: dict[str, Any]) -> ModelTestVectors:
    return ModelTestVectors(**{"in_probability": True, **stored})


def _adaptation(stored: dict[str, Any] | None) -> AdaptationPrior | None:
    if stored is None:
        return None
    teacher = TeacherGraph(**{"reads": "both", **stored.pop("teacher")})
    vectors = _vectors(stored.pop("teacher_vectors"))
    return AdaptationPrior(**stored, teacher=teacher, teacher_vectors=vectors)
