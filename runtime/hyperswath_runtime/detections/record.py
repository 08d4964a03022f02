"""The detection record, which the result files, the stream and the service all share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from hyperswath_core.arrays import Array, spans


class Detection(msgspec.Struct, frozen=True, gc=False):
    """Pixels of one class that are over its threshold and touch. Bounds are inclusive."""

    label: str = msgspec.field(name="class")
    line: Annotated[int, Meta(description="Of the highest pixel, as are `sample` and `peak`.")]
    sample: int
    size: Annotated[int, Meta(description="Pixels.")]
    peak: float
    first_line: int
    last_line: int
    first_sample: int
    last_sample: int
    longitude: float | None = None
    latitude: float | None = None
    time: float | None = None  # of the peak's line, in a stream
    model: str | None = None  # the id of the model that found it, in a stream

    @property
    def lines(self) -> range:
        return range(self.first_line, self.last_line + 1)

    @property
    def samples(self) -> range:
        return range(self.first_sample, self.last_sample + 1)


FIELDS = Detection.__struct_encode_fields__  # the names that users see
PLACE = ("longitude", "latitude")
OPTIONAL_NUMBERS = (*PLACE, "time")
PIXEL_FIELDS = FIELDS[: FIELDS.index(PLACE[0])]  # the fields that every detection has
DECIMALS = {"peak": 4, "longitude": 8, "latitude": 8}
# A detection as a row of numbers. `class` is an index, and NaN stands for None.
PACKED = np.dtype(
    [(name, "f8" if name in ("peak", *OPTIONAL_NUMBERS) else "i8") for name in FIELDS[:-1]]
)
UNPACKED_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Detections:
    """A list of `Detection`, packed into an array because a scene can have millions."""

    rows: Array  # with the dtype PACKED
    classes: Sequence[str]
    on_earth: bool = False  # whether they have ground positions, though some may be unknown
    model: str | None = None

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """Concatenate lists of detections, which must have the same classes and model."""
        rows = np.concatenate([part.rows for part in parts])
        return replace(parts[0], rows=rows, on_earth=any(part.on_earth for part in parts))

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the columns that a scene's list has."""
        return PIXEL_FIELDS + PLACE * self.on_earth

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Array) -> "Detections":
        return Detections(self.rows[chosen], self.classes, self.on_earth, self.model)

    def __iter__(self) -> Iterator[Detection]:
        for span in spans(len(self), UNPACKED_AT_ONCE):
            columns = (self._column(name, span) for name in FIELDS[:-1])
            yield from map(Detection, *columns, repeat(self.model))

    def strongest_first(self) -> "Detections":
        """Sort by peak score, highest first. Equal peaks are in the order of the scene."""
        rows = self.rows
        return self[np.lexsort([rows["class"], rows["sample"], rows["line"], -rows["peak"]])]

    def placed(self, longitude: Array, latitude: Array) -> "Detections":
        """Return a copy that has these ground positions."""
        return replace(self.with_values(longitude=longitude, latitude=latitude), on_earth=True)

    def moved(self, lines: int, samples: int) -> "Detections":
        """Return a copy with these offsets added to every line and sample number."""
        offsets = {"line": lines, "sample": samples}
        names = (name for name in PIXEL_FIELDS if name.endswith(tuple(offsets)))
        return self.with_values(**{n: self.rows[n] + offsets[n.rpartition("_")[2]] for n in names})

    def rounded(self) -> "Detections":
        """Return a copy rounded to the decimals that the files and the stream use."""
        return self.with_values(**{n: self.rows[n].round(count) for n, count in DECIMALS.items()})

    def with_values(self, **columns: Array) -> "Detections":
        """Return a copy with the named columns replaced."""
        rows = self.rows.copy()
        for name, values in columns.items():
            rows[name] = values
        return replace(self, rows=rows)

    def _column(self, name: str, span: slice) -> Any:
        values = self.rows[name][span]
        if name == "class":
            values = np.array(self.classes, object)[values]
        elif name in OPTIONAL_NUMBERS:
            values = np.where(np.isnan(values), np.array(None), values)
        return values.tolist()
