"""The files of a run, and of each of its streams. Nothing that exists is overwritten."""

import csv
import json
import math
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_core.envi_writer import envi_list
from hyperswath_core.files import atomic_path
from hyperswath_runtime.detection_files import as_text, write_geojson
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run
from hyperswath_runtime.stream.growing_files import GrowingCsv, GrowingEnvi
from hyperswath_runtime.stream.reporter import FIELDS
from hyperswath_runtime.stream.setup import Setup

SUMMARY, START = "summary.json", "start.json"
LINE_COLUMNS = ("line", "time", *wire.Fix.__struct_fields__)
RESULTS = (
    SUMMARY,
    START,
    "raw*",
    "scores*",
    "detections.*",
    "gaps.csv",
    "lines.csv",
    "dark*",
    "white*",
    "stream-*",
)


def claim_folder(folder: Path) -> Path:
    """`folder` if nothing in it has the name of a result, or else a new folder inside it."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(any(folder.glob(pattern)) for pattern in RESULTS):
        folder = next(path for n in count(2) if not (path := folder / f"run-{n:04}").exists())
        folder.mkdir()
    with (folder / SUMMARY).open("x") as file:
        file.write("{}")
    return folder


def write_summary(folder: Path, summary: wire.Header) -> None:
    with atomic_path(folder / SUMMARY) as scratch:
        scratch.write_bytes(msgspec.json.format(wire.encode(summary), indent=1))


class Recording:
    """One stream. Only `open` and the methods after it touch the disk."""

    def __init__(self, folder: Path, start: wire.Start, keep_raw: bool) -> None:
        self.folder, self.start, self.keep_raw = folder, start, keep_raw
        self._map: dict[str, str] = {}
        if start.map and not start.line:  # later lines would sit at the map's first
            self._map = {str(key): text for key, text in start.map.envi.items()}
        self._raw = GrowingEnvi(folder / "raw.hdr", start.line, start.layout, 0, self._raw_fields())
        self._scores: GrowingEnvi | None = None
        self._tables: dict[str, GrowingCsv] = {}
        self._setup: Setup | None = None
        self._placed = bool(start.map and start.map.crs)

    def open(self, saturation: float | None) -> None:
        self.folder.mkdir(exist_ok=True)
        with (self.folder / START).open("xb") as file:
            file.write(wire.encode(msgspec.structs.replace(self.start, saturation=saturation)))
        for name, columns in (
            ("detections", FIELDS),
            ("gaps", ("line", "lines", "reason")),
            ("lines", LINE_COLUMNS),
        ):
            self._tables[name] = GrowingCsv(self.folder / f"{name}.csv", columns)

    def use(self, setup: Setup, line: int) -> None:
        """From `line` on, the scores come from this setup."""
        old, self._setup = self._setup, setup
        for name in ("dark", "white"):
            reference = getattr(setup, name)
            if reference is not None and reference is not getattr(old, name, None):
                file = GrowingEnvi(self._unused(name, line), 0, "bil", 0, {})
                file.write(0, reference[None])
                file.close(1)
        if old is None or old.model.classes != setup.model.classes:
            if self._scores:
                self._scores.close(line)
            fields = {"band names": envi_list(setup.model.classes)}
            fields |= self._map if line == self.start.line else {}
            self._scores = GrowingEnvi(self._unused("scores", line), line, "bip", math.nan, fields)

    def add_lines(self, run: Run) -> None:
        if self.keep_raw:
            self._raw.write(run.line, run.cube)
        fixes = [
            msgspec.structs.astuple(fix) if fix else ("",) * 4
            for fix in run.nav or [None] * len(run.times)
        ]
        self._tables["lines"].add((run.line + i, run.times[i], *fix) for i, fix in enumerate(fixes))

    def add_scores(self, line: int, scores: Array) -> None:
        assert self._scores
        self._scores.write(line, scores)

    def add_detections(self, rows: list[wire.Header]) -> None:
        self._placed |= any(row["longitude"] is not None for row in rows)
        safe = (row | {"class": as_text(row["class"])} for row in rows)
        self._tables["detections"].add([row[name] for name in FIELDS] for row in safe)

    def add_gap(self, lines: range, reason: str) -> None:
        self._tables["gaps"].add([(lines.start, len(lines), reason)])

    def note_lengths(self) -> None:
        for image in filter(None, (self._raw, self._scores)):
            image.note_length()

    def close(self, stop: int | None, note_progress: Callable[[], None]) -> None:
        for table in self._tables.values():
            table.close()
        for image in filter(None, (self._raw, self._scores)):
            image.close(stop)
        if self._placed and stop is not None:
            write_geojson(self.folder / "detections.geojson", self._detections(note_progress))

    def _detections(self, note_progress: Callable[[], None]) -> Iterator[wire.Header]:
        with (self.folder / "detections.csv").open(encoding="utf-8", newline="") as file:
            for number, row in enumerate(csv.DictReader(file)):
                if not number % 1000:
                    note_progress()
                yield _typed(row)

    def _unused(self, name: str, line: int) -> Path:
        names = (f"{name}{f'-from-line-{line}' * bool(n)}{f'-{n}' * (n > 1)}.hdr" for n in count())
        return next(path for text in names if not (path := self.folder / text).exists())

    def _raw_fields(self) -> dict[str, str]:
        start, fields = self.start, dict(self._map)
        good = [int(flag) for flag in start.good or ()]
        for name, values in (
            ("wavelength", start.wavelength_nm),
            ("fwhm", start.fwhm_nm),
            ("bbl", good),
        ):
            fields |= {name: envi_list(values)} if values else {}
        fields |= {"wavelength units": "Nanometers"} if start.wavelength_nm else {}
        fields |= {"reflectance scale factor": str(start.scale)} if start.scale != 1 else {}
        return fields | ({} if start.ignore is None else {"data ignore value": str(start.ignore)})


def _typed(row: dict[str, str]) -> wire.Header:
    """A row of detections.csv as it was before it was written."""
    name = row["class"]
    typed = {key: json.loads(row[key] or "null") for key in row if key not in ("class", "model")}
    return {
        "class": name[1:] if as_text(name[1:]) == name else name,
        **typed,
        "model": row["model"],
    }
