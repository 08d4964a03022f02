"""New files that grow during a stream, and stay readable if the process is killed.

One thread writes them and sets `ended`. Another calls `sync`, which waits for the disk and closes a
file that has ended.
"""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.files import atomic_path
from hyperswath_core.scenes.envi_writer import header_text
from hyperswath_runtime.detections.files import GEOJSON_HEAD, GEOJSON_TAIL
from hyperswath_runtime.stream.protocol.wire import as_frame

FILL_BYTES = 4 << 20  # written at a time


class GrowingFile:
    """An unbuffered file that only grows. A write that fails leaves it as long as it was."""

    def __init__(self, path: Path, beginning: bytes = b"") -> None:
        self.size = self._synced_size = 0
        self.ended = False
        self._file = path.open("xb", buffering=0)
        self.write(beginning, 0)

    def write(self, data: bytes | memoryview, at: int) -> None:
        rest = memoryview(data).cast("B")
        try:
            while rest:
                written = os.pwrite(self._file.fileno(), rest, at)
                rest, at = rest[written:], at + written
        except OSError:
            self._file.truncate(self.size)
            raise
        self.size = at

    def sync(self) -> None:
        ended, size = self.ended, self.size
        try:
            if size != self._synced_size:
                os.fsync(self._file.fileno())
                self._synced_size = size
        finally:
            if ended:
                self._file.close()


class GrowingCsv(GrowingFile):
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        super().__init__(path)
        self.add([columns])

    def add(self, rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO()).writerows(rows)
        self.write(text.getvalue().encode(), self.size)


class GrowingGeoJson(GrowingFile):
    """A GeoJSON file that is complete after each addition, because its ending is rewritten."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, GEOJSON_HEAD + GEOJSON_TAIL)

    def add(self, features: bytes) -> None:
        """Append encoded features, which must already be separated by commas."""
        at = self.size - len(GEOJSON_TAIL)
        try:
            self.write((b",\n" if at > len(GEOJSON_HEAD) else b"\n") + features + GEOJSON_TAIL, at)
        except OSError:
            self.write(GEOJSON_TAIL, at)
            raise


class GrowingEnvi:
    """An ENVI image that grows line by line. Its row 0 is the stream's line `first`.

    Lines that never come are filled with `missing`, which is zero or NaN.
    """

    def __init__(
        self, header: Path, first: int, layout: str, missing: float, fields: Mapping[str, str]
    ) -> None:
        self.header, self.first, self.layout, self.missing = header, first, layout, missing
        self.fields = {**fields, "y start": str(first + 1)}
        self.rows = 0
        self.ended = False
        self._data: GrowingFile | None = None
        self._blank_line = np.empty(0)
        self._synced_state = 0, False  # `rows` and `ended` as of the last sync

    def write(self, line: int, cube: Array) -> None:
        if is_new := self._data is None:
            self._blank_line = np.full_like(cube[:1], self.missing)
            self._data = GrowingFile(self.header.with_suffix(".img"))
        self.fill_to(line)
        self._write_rows(line - self.first, cube)
        if is_new:
            self._write_header(self.rows, False)

    def fill_to(self, line: int) -> None:
        """Fill the rows before `line` with `missing`. This does nothing before the first write."""
        count = line - self.first - self.rows if self._data else 0
        if count > 0 and self.missing == 0:
            # Write only the last row. The others are a hole in the file, which reads as zeros.
            self._write_rows(self.rows + count - 1, self._blank_line)
        elif count > 0:
            for span in spans(count, max(1, FILL_BYTES // self._blank_line.nbytes)):
                self._write_rows(self.rows, self._blank_line.repeat(span.stop - span.start, 0))

    def sync(self) -> None:
        """Sync the data and then update the header, so it never counts lines that could be lost."""
        ended, rows = self.ended, self.rows
        if self._data and (rows, ended) != self._synced_state:
            self._data.ended = ended
            self._data.sync()
            if rows:
                self._write_header(rows, ended)
            self._synced_state = rows, ended

    def _write_header(self, rows: int, ended: bool) -> None:
        """Write the header with the current number of rows.

        Only other programs need that number: Hyperswath reads an open recording to its end.
        """
        fields = self.fields | {"hyperswath recording": "closed" if ended else "open"}
        text = header_text(
            (rows, *self._blank_line.shape[1:]), self._blank_line.dtype, self.layout, fields
        )
        with atomic_path(self.header) as scratch:
            scratch.write_text(text, "utf-8")

    def _write_rows(self, row: int, cube: Array) -> None:
        assert self._data
        self._data.write(
            as_frame(cube, self.layout).view(np.uint8).data, row * self._blank_line.nbytes
        )
        self.rows = row + len(cube)
