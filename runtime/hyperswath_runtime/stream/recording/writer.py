"""The files of one stream. Nothing that exists is overwritten."""

import math
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.envi_header import SATURATION
from hyperswath_core.scenes.envi_writer import envi_list
from hyperswath_runtime.detections.files import (
    RECORD_FILE,
    csv_rows,
    geojson_features,
)
from hyperswath_runtime.detections.record import FIELDS, Detections
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.line_block import LineBlock, join_small_blocks
from hyperswath_runtime.stream.recording.growing_files import (
    GrowingCsv,
    GrowingEnvi,
    GrowingFile,
    GrowingGeoJson,
)
from hyperswath_runtime.stream.recording.reader import LINE_COLUMNS, LINES_FILE, START_FILE
from hyperswath_runtime.stream.recording.syncer import sync_folder

File = TypeVar("File", bound=GrowingFile | GrowingEnvi)


class RecordingWriter:
    """Writes one stream's lines, scores, detections, gaps, references and states.

    Call `sync` on the `DiskSyncer`'s thread, and all other methods on the `WriteQueue`'s.
    """

    def __init__(self, folder: Path, start: wire.Start, keep_raw: bool) -> None:
        self.folder, self.start, self.keep_raw = folder, start, keep_raw
        self._map_fields: dict[str, str] = {}
        # The map places line 0, so it would be wrong for an image that starts at a later line.
        if start.map and not start.line:
            self._map_fields = {str(key): text for key, text in start.map.envi.items()}
        self._files: list[GrowingFile | GrowingEnvi] = []
        self._raw: GrowingEnvi | None = None
        self._scores: GrowingEnvi | None = None
        self._geojson: GrowingGeoJson | None = None
        self._references: dict[str, Array] = {}
        self._classes: tuple[str, ...] = ()

    def open(self) -> None:
        folder, start = self.folder, self.start
        folder.mkdir(exist_ok=True)
        self._track(GrowingFile(folder / START_FILE, wire.encode(start)))
        self._detections = self._track(GrowingCsv(folder / "detections.csv", FIELDS))
        self._gaps = self._track(GrowingCsv(folder / "gaps.csv", ("line", "lines", "reason")))
        self._states = self._track(GrowingFile(folder / RECORD_FILE))
        self._lines = self._track(GrowingCsv(folder / LINES_FILE, LINE_COLUMNS))
        if start.fov_deg or (start.map and start.map.crs):
            self._geojson = self._track(GrowingGeoJson(folder / "detections.geojson"))
        if self.keep_raw:
            fields = self._map_fields | _raw_fields(start)
            raw = GrowingEnvi(folder / "raw.hdr", start.line, start.layout, 0, fields)
            self._raw = self._track(raw)

    def record_setup(
        self, classes: tuple[str, ...], dark: Array | None, white: Array | None, line: int
    ) -> None:
        """Record the classes and references in use from `line` on. A change starts new files."""
        for name, reference in (("dark", dark), ("white", white)):
            if reference is not None and reference is not self._references.get(name):
                self._references[name] = reference
                file = self._track(GrowingEnvi(self._unused_path(name, line), 0, "bil", 0, {}))
                file.write(0, reference[None])
                file.ended = True
        if classes != self._classes:
            self._classes = classes
            if self._scores:
                self._scores.fill_to(line)
                self._scores.ended = True
            fields = {"band names": envi_list(classes)}
            fields |= self._map_fields if line == self.start.line else {}
            scores = GrowingEnvi(self._unused_path("scores", line), line, "bip", math.nan, fields)
            self._scores = self._track(scores)

    def add_lines(self, blocks: list[LineBlock]) -> None:
        for block in join_small_blocks(blocks):
            if self._raw:
                self._raw.write(block.line, block.cube)
            fixes = (msgspec.structs.astuple(fix) if fix else ("",) * 4 for fix in block.fixes)
            rows = zip(count(block.line), block.times, fixes)
            self._lines.add((line, time, *fix) for line, time, fix in rows)

    def add_scores(self, line: int, scores: Array) -> None:
        assert self._scores
        self._scores.write(line, scores)

    def add_detections(self, found: Detections) -> None:
        self._detections.add(csv_rows(found))
        if self._geojson:
            self._geojson.add(geojson_features(found))

    def add_state(self, text: bytes) -> None:
        self._states.write(text, self._states.size)

    def add_gap(self, lines: range, reason: str) -> None:
        self._gaps.add([(lines.start, len(lines), reason)])

    def end(self, stop: int | None) -> None:
        """Fill the images up to `stop`, and mark all files for the next `sync` to close.

        `stop` is one past the last line, or None after a failure.
        """
        try:
            for image in (self._raw, self._scores):
                if image and stop is not None:
                    image.fill_to(stop)
        finally:
            for file in self._files:
                file.ended = True

    def sync(self) -> None:
        # The callbacks run in reverse order, and each runs even if an earlier one failed.
        with ExitStack() as steps:
            for folder in (self.folder.parent, self.folder):
                steps.callback(sync_folder, folder)
            for file in self._files:
                steps.callback(file.sync)

    def _track(self, file: File) -> File:
        self._files.append(file)
        return file

    def _unused_path(self, name: str, line: int) -> Path:
        """Return the first free path: NAME.hdr, NAME-from-line-N.hdr, then that with a counter."""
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
