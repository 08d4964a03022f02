"""The files of one stream. Nothing that exists is overwritten."""

import math
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_core.envi_header import SATURATION
from hyperswath_core.envi_writer import envi_list
from hyperswath_runtime.detection_files import Lists, as_features, as_text
from hyperswath_runtime.stream import wire
from hyperswath_runtime.stream.backlog import Run, joined
from hyperswath_runtime.stream.growing_files import (
    GrowingCsv,
    GrowingEnvi,
    GrowingFile,
    GrowingGeoJson,
)
from hyperswath_runtime.stream.recorded import LINE_COLUMNS, LINES, START
from hyperswath_runtime.stream.reporter import FIELDS
from hyperswath_runtime.stream.setup import Setup
from hyperswath_runtime.stream.syncer import sync_folder

File = TypeVar("File", bound=GrowingFile | GrowingEnvi)


class Recording:
    """`sync` is for the syncer's thread, and `open` and the rest are for the recorder's."""

    def __init__(self, folder: Path, start: wire.Start, keep_raw: bool) -> None:
        self.folder, self.start, self.keep_raw = folder, start, keep_raw
        self._map: dict[str, str] = {}
        if start.map and not start.line:  # later lines would sit at the map's first
            self._map = {str(key): text for key, text in start.map.envi.items()}
        self._files: list[GrowingFile | GrowingEnvi] = []
        self._raw: GrowingEnvi | None = None
        self._scores: GrowingEnvi | None = None
        self._places: GrowingGeoJson | None = None
        self._setup: Setup | None = None

    def open(self) -> None:
        folder, start = self.folder, self.start
        folder.mkdir(exist_ok=True)
        self._keep(GrowingFile(folder / START, wire.encode(start)))
        self._detections = self._keep(GrowingCsv(folder / "detections.csv", FIELDS))
        self._gaps = self._keep(GrowingCsv(folder / "gaps.csv", ("line", "lines", "reason")))
        self._lines = self._keep(GrowingCsv(folder / LINES, LINE_COLUMNS))
        if start.fov_deg or (start.map and start.map.crs):
            self._places = self._keep(GrowingGeoJson(folder / "detections.geojson"))
        if self.keep_raw:
            fields = self._map | _raw_fields(start)
            raw = GrowingEnvi(folder / "raw.hdr", start.line, start.layout, 0, fields)
            self._raw = self._keep(raw)

    def use(self, setup: Setup, line: int) -> None:
        """From `line` on, the scores come from this setup."""
        old, self._setup = self._setup, setup
        for name in ("dark", "white"):
            reference = getattr(setup, name)
            if reference is not None and reference is not getattr(old, name, None):
                file = self._keep(GrowingEnvi(self._unused(name, line), 0, "bil", 0, {}))
                file.write(0, reference[None])
                file.ended = True
        if old is None or old.model.classes != setup.model.classes:
            if self._scores:
                self._scores.fill_to(line)
                self._scores.ended = True
            fields = {"band names": envi_list(setup.model.classes)}
            fields |= self._map if line == self.start.line else {}
            scores = GrowingEnvi(self._unused("scores", line), line, "bip", math.nan, fields)
            self._scores = self._keep(scores)

    def add_lines(self, runs: list[Run]) -> None:
        for run in joined(runs):
            if self._raw:
                self._raw.write(run.line, run.cube)
            fixes = (msgspec.structs.astuple(fix) if fix else ("",) * 4 for fix in run.fixes)
            rows = zip(count(run.line), run.times, fixes)
            self._lines.add((line, time, *fix) for line, time, fix in rows)

    def add_scores(self, line: int, scores: Array) -> None:
        assert self._scores
        self._scores.write(line, scores)

    def add_detections(self, found: Lists) -> None:
        safe = found | {"class": list(map(as_text, found["class"]))}
        self._detections.add(zip(*safe.values(), strict=True))
        if self._places:
            self._places.add(as_features(found))

    def add_gap(self, lines: range, reason: str) -> None:
        self._gaps.add([(lines.start, len(lines), reason)])

    def end(self, stop: int | None) -> None:
        """`stop` is one past the last line, or None after a failure. The next `sync` closes."""
        try:
            for image in (self._raw, self._scores):
                if image and stop is not None:
                    image.fill_to(stop)
        finally:
            for file in self._files:
                file.ended = True

    def sync(self) -> None:
        with ExitStack() as steps:  # the last first, and each whatever became of the others
            for folder in (self.folder.parent, self.folder):
                steps.callback(sync_folder, folder)
            for file in self._files:
                steps.callback(file.sync)

    def _keep(self, file: File) -> File:
        self._files.append(file)
        return file

    def _unused(self, name: str, line: int) -> Path:
        names = (f"{name}{f'-from-line-{line}' * bool(n)}{f'-{n}' * (n > 1)}.hdr" for n in count())
        return next(path for text in names if not (path := self.folder / text).exists())


def _raw_fields(start: wire.Start) -> dict[str, str]:
    good = [int(flag) for flag in start.good or ()]
    lists = {"wavelength": start.wavelength_nm, "fwhm": start.fwhm_nm, "bbl": good}
    others = {
        "wavelength units": "Nanometers" if start.wavelength_nm else None,
        "reflectance scale factor": None if start.scale == 1 else start.scale,
        "data ignore value": start.ignore,
        SATURATION: start.saturation,
    }
    fields = {name: envi_list(values) for name, values in lists.items() if values}
    return fields | {name: str(value) for name, value in others.items() if value is not None}
