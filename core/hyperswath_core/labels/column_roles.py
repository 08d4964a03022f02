"""Telling from its name what a column or a property holds."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from hyperswath_core.errors import InputError
from hyperswath_core.labels.marks import name_key

# Each role's usual column names, the likeliest first.
ROLES = {
    "line": "line row pixely ypixel pixy imagey filey",
    "sample": "sample column col samp pixelx xpixel pixx imagex filex",
    "easting": "easting utmx utme xutm mapx east eastings",
    "northing": "northing utmy utmn yutm mapy north northings",
    "lon": "longitude lon long lng",
    "lat": "latitude lat",
    "x": "x",
    "y": "y",
    "class": "class classname label category material type target",
    "scene": "scene scenename file filename image flightline",
    "error": "error accuracy uncertainty radius hacc hrms",
}
IGNORED_ENDINGS = {
    "m",
    "metres",
    "meters",
    "px",
    "pixels",
    "deg",
    "degrees",
    "dd",
    "wgs84",
    "index",
    "idx",
}
IGNORED_ENDINGS |= {"coord", "coordinate", "number", "no"}


def find_roles(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """The best columns for each role: the one chosen, a usual name, or a name that ends in one."""
    endings = [_endings(name) for name in names]
    taken = {name_key(name) for name in chosen.values()}
    roles = {}
    for role, usual in ROLES.items():
        if role in chosen:
            ranks = {
                k: (0, 0) for k, n in enumerate(names) if name_key(n) == name_key(chosen[role])
            }
        else:
            ranks = {
                k: (min(start, 1), rank)
                for rank, word in reversed(list(enumerate(usual.split())))
                for k, ends in enumerate(endings)
                for start, end in enumerate(ends)
                if end == word and name_key(names[k]) not in taken
            }
        if ranks:
            roles[role] = [k for k in sorted(ranks) if ranks[k] == min(ranks.values())]
    return roles


def only_column(role: str, roles: Mapping[str, list[int]], names: Sequence[str]) -> int | None:
    if len(found := roles.get(role, [])) > 1:
        raise InputError(
            f"either of {names[found[0]]!r} and {names[found[1]]!r} could be the {role}; choose "
            f"with --column {role}=NAME."
        )
    return found[0] if found else None


def _endings(name: str) -> list[str]:
    """`Targets_UTMx (m)` gives targetsutmx and utmx."""
    spaced = re.sub(
        r"(?<=[A-Za-z])(?=[A-Z][a-z]{2})|[(\[].*", " ", unicodedata.normalize("NFKC", name)
    )
    words = re.findall(r"[^\W_]+", spaced.casefold())
    while len(words) > 1 and words[-1] in IGNORED_ENDINGS:
        words.pop()
    return ["".join(words[start:]) for start in range(len(words))]
