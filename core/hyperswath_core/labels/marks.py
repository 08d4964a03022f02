"""Labels as a file states them, before they are placed in a scene."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hyperswath_core.arrays import Array

CoordinateKind = Literal["pixel", "map", "degrees"]


@dataclass(frozen=True, eq=False)
class Mark:
    where: str  # in its file, for messages
    rings: Sequence[Array]  # (vertices, 2) as x, y: one vertex, or an outline and its holes
    label: str = ""
    scene: str = ""
    error: float | None = None


@dataclass(frozen=True, eq=False)
class MarkSet:
    """One way to read a file's positions. In pixels, x is the sample and y the line."""

    source: str  # in words
    system: CoordinateKind
    marks: Sequence[Mark]
    crs: str = ""  # of map coordinates, where it is not the scene's
    error_column: str = ""
    rounding_m: float = 0.0  # how far off the digits alone may leave a position
    mask_size: tuple[int, ...] = ()  # of the mask whose pixel edges the marks follow


def tidy_name(name: str) -> str:
    """With single spaces, composed accents and no control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", unicodedata.normalize("NFC", name)).split())


def name_key(name: str) -> str:
    """The same for every case and spacing of a name."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\u200b\ufeff]+|(?<=[^\W\d])-(?=[^\W\d])", "", folded)
