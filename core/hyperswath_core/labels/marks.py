"""Marks: labelled points and polygons as a file states them, before being placed in a scene."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hyperswath_core.arrays import Array

CoordinateKind = Literal["pixel", "map", "degrees"]


@dataclass(frozen=True, eq=False)
class Mark:
    """One point or polygon that marks a target, in the coordinates of its file."""

    where: str  # its place in the file, such as "row 3", for messages
    # Each ring is (vertices, 2) as x, y. A point is one ring of one vertex; a polygon is an outline
    # followed by its holes.
    rings: Sequence[Array]
    label: str = ""
    scene: str = ""
    error: float | None = None  # how far off the position may be, if the file says


@dataclass(frozen=True, eq=False)
class MarkSet:
    """A file's marks under one interpretation of their coordinates. A file may allow several.

    In pixel coordinates, x is the sample and y is the line.
    """

    source: str  # where the positions came from, such as "lon and lat", for messages
    system: CoordinateKind
    marks: Sequence[Mark]
    crs: str = ""  # the system of map coordinates; empty means the scene's own
    error_column: str = ""  # the name of the position error's column, which may state a unit
    rounding_m: float = 0.0  # the position error that rounding of the written digits can cause
    mask_size: tuple[int, ...] = ()  # lines and samples of the mask, if the marks came from one


@dataclass(frozen=True, eq=False)
class GivenMarks:
    """Marks that a program gave in place of a file."""

    name: str  # what messages call them
    mark_sets: Sequence[MarkSet]  # the interpretations to try, best first


def tidy_name(name: str) -> str:
    """Return the name with single spaces, composed accents and no control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", unicodedata.normalize("NFC", name)).split())


def name_key(name: str) -> str:
    """Return a key for comparing names, which ignores letter case and word separators."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\u200b\ufeff]+|(?<=[^\W\d])-(?=[^\W\d])", "", folded)
