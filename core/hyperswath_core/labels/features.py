"""Turning the features of any vector file into marks, which are labelled points or polygons."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import WGS84
from hyperswath_core.labels.cells import is_missing, to_number
from hyperswath_core.labels.column_roles import find_roles, only_column
from hyperswath_core.labels.marks import Mark, MarkSet

log = logging.getLogger(__name__)

# A feature is its properties and its parts. Each part is a point or polygon, as a list of rings.
Feature = tuple[Mapping[str, Any], list[Any]]


def parts_of(geometry: Mapping[str, Any] | None) -> Iterator[Any]:
    """Yield the rings of each point and polygon in a GeoJSON geometry, skipping lines.

    A point is one ring with one vertex.
    """
    kind, coordinates = (geometry["type"], geometry.get("coordinates")) if geometry else ("", None)
    if geometry and kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from parts_of(member)
    elif coordinates and kind.removeprefix("Multi") in ("Point", "Polygon"):
        for part in coordinates if kind.startswith("Multi") else [coordinates]:
            yield [[part]] if kind.endswith("Point") else part


def mark_set_of(features: Sequence[Feature], chosen: Mapping[str, str], crs: str) -> MarkSet:
    """Make a mark of each part of each feature. `chosen` maps roles to property names."""
    names = list(dict.fromkeys(name for properties, _ in features for name in properties))
    roles = find_roles(names, chosen)
    if missing := [name for role, name in chosen.items() if role not in roles]:
        raise InputError(f"it has no property {missing[0]!r}, only {', '.join(names) or 'none'}.")
    role_indices = (only_column(role, roles, names) for role in ("class", "scene", "error"))
    keys = ["" if k is None else names[k] for k in role_indices]
    marks = []
    for number, (properties, parts) in enumerate(features, 1):
        values = (properties.get(key) if key else None for key in keys)
        label, scene, error = ("" if value is None else str(value).strip() for value in values)
        try:
            position_error = None if is_missing(error) else to_number(error, ".")
        except ValueError as fault:
            raise InputError(f"feature {number}: {error!r} under {keys[2]} {fault}.") from None
        for part in parts:
            rings = [np.array([(v[0], v[1]) for v in ring], float) for ring in part]
            if len(rings[0]) != 1 and min(map(len, rings)) < 3:
                raise InputError(f"feature {number} is neither a point nor a whole polygon.")
            marks.append(Mark(f"feature {number}", rings, label, scene, position_error))
    if skipped := sum(not parts for _, parts in features):
        log.warning("Left out %d features that are neither points nor polygons.", skipped)
    return MarkSet("its coordinates", "degrees" if crs == WGS84 else "map", marks, crs, keys[2])
