"""Working out the role of a column or property (line, latitude, class, ...) from its name."""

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
# Units and filler words that are dropped from the end of a column's name before it is matched.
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
    """Map each role to the indices of the columns that match it best. Ties are all listed.

    `chosen` maps roles to the columns that the user named. For any other role, a column with one of
    the role's usual names beats a column whose name only ends in one.
    """
    endings = [_endings(name) for name in names]
    taken = {name_key(name) for name in chosen.values()}
    roles = {}
    for role, usual_names in ROLES.items():
        if role in chosen:
            ranks = {
                k: (0, 0) for k, n in enumerate(names) if name_key(n) == name_key(chosen[role])
            }
        else:
            ranks = {
                k: (min(start, 1), rank)
                for rank, word in reversed(list(enumerate(usual_names.split())))
                for k, ends in enumerate(endings)
                for start, end in enumerate(ends)
                if end == word and name_key(names[k]) not in taken
            }
        if ranks:
            roles[role] = [k for k in sorted(ranks) if ranks[k] == min(ranks.values())]
    return roles


def only_column(role: str, roles: Mapping[str, list[int]], names: Sequence[str]) -> int | None:
    """Return the index of the role's column, or None. Raise InputError if several columns tie."""
    if len(found := roles.get(role, [])) > 1:
        raise InputError(
            f"either of {names[found[0]]!r} and {names[found[1]]!r} could be the {role}; choose "
            f"with --column {role}=NAME."
        )
    return found[0] if found else None


def _endings(name: str) -> list[str]:
    """Return a name's endings, word by word: `Targets_UTMx (m)` has targetsutmx and utmx."""
    spaced = re.sub(
        r"(?<=[A-Za-z])(?=[A-Z][a-z]{2})|[(\[].*", " ", unicodedata.normalize("NFKC", name)
    )
    words = re.findall(r"[^\W_]+", spaced.casefold())
    while len(words) > 1 and words[-1] in IGNORED_ENDINGS:
        words.pop()
    return ["".join(words[start:]) for start in range(len(words))]
