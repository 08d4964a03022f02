"""New files that grow as a stream goes on, and open whole if the process is killed."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.envi_writer import header_text
from hyperswath_core.files import atomic_path
from hyperswath_core.tiling import spans
from hyperswath_runtime.stream.wire import as_frame

FILL_LINES = 64  # written at a time


class _Appender:
    """Unbuffered and only ever longer; a write that fails leaves no part of itself."""

    def __init__(self, path: Path) -> None:
        self.file, self.size = path.open("xb", buffering=0), 0

    def write(self, data: memoryview, at: int) -> None:
        try:
            self.file.seek(at)
            rest = data.cast("B")
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError:
            self.file.truncate(self.size)
            raise
        self.size = at + data.nbytes


class GrowingCsv:
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._data = _Appender(path)
        self.add([columns])

    def add(self, rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO()).writerows(rows)
        self._data.write(memoryview(text.getvalue().encode()), self._data.size)

    def close(self) -> None:
        self._data.file.close()


class GrowingEnvi:
    """Row 0 is the line `first`. Lines that never come are left as `missing`, zero or NaN."""

    def __init__(
        self, header: Path, first: int, layout: str, missing: float, fields: Mapping[str, str]
    ) -> None:
        self.header, self.first, self.layout, self.missing = header, first, layout, missing
        self.fields = {**fields, "y start": str(first + 1)}
        self.rows = 0
        self._data: _Appender | None = None
        self._line = np.empty(0)

    def write(self, line: int, cube: Array) -> None:
        if is_new := self._data is None:
            self._data = _Appender(self.header.with_suffix(".img"))
            self._line = np.full_like(cube[:1], self.missing)
        self._fill(line)
        self._put(line - self.first, cube)
        if is_new:
            self.note_length()

    def note_length(self, state: str = "open") -> None:
        """Hyperswath reads an open recording to its end; other programs need the count."""
        if self.rows:
            shape, fields = (
                (self.rows, *self._line.shape[1:]),
                self.fields | {"hyperswath recording": state},
            )
            with atomic_path(self.header) as scratch:
                scratch.write_text(
                    header_text(shape, self._line.dtype, self.layout, fields), "utf-8"
                )

    def close(self, stop: int | None) -> None:
        """`stop` is one past the stream's last line, or None after a failure."""
        if self._data:
            with self._data.file:
                if stop is not None:
                    self._fill(stop)
            with suppress(OSError):  # on a full disk the open header still serves
                self.note_length("closed")

    def _fill(self, line: int) -> None:
        count = line - self.first - self.rows
        if count > 0 and self.missing == 0:
            self._put(self.rows + count - 1, self._line)  # the rest is a hole, which reads as zeros
        elif count > 0:
            for span in spans(count, FILL_LINES):
                self._put(self.rows, self._line.repeat(span.stop - span.start, 0))

    def _put(self, row: int, cube: Array) -> None:
        assert self._data
        self._data.write(as_frame(cube, self.layout).view(np.uint8).data, row * self._line.nbytes)
        self.rows = row + len(cube)
