"""Reading points and polygons from GeoJSON, KML and KMZ."""

import json
import logging
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from hyperswath_core.cells import is_missing, to_number
from hyperswath_core.column_roles import find_roles, only_column
from hyperswath_core.errors import InputError
from hyperswath_core.geo import WGS84, named_crs
from hyperswath_core.marks import Mark, Reading

log = logging.getLogger(__name__)

LARGEST_FILE = 64 << 20
Feature = tuple[Mapping[str, Any], list[Any]]  # its properties, and the rings of each of its parts


def read_geojson(path: Path, chosen: Mapping[str, str]) -> Reading:
    try:
        document = json.loads(path.read_bytes())
        features = [
            (feature.get("properties") or {}, list(_parts(feature.get("geometry", feature))))
            for feature in document.get("features", [document])
        ]
        # RFC 7946 allows only WGS 84, but GIS programs still write the older `crs` member.
        crs = named_crs(document["crs"]["properties"]["name"]) if document.get("crs") else WGS84
        return _reading(features, chosen, crs)
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"it is not valid GeoJSON ({error}).") from error


def read_kml(path: Path, chosen: Mapping[str, str]) -> Reading:
    try:
        root = ElementTree.fromstring(_kml_bytes(path).lstrip())
        features = [
            _placemark(placemark, parent.findtext("{*}name", ""))
            for parent in root.iter()
            for placemark in parent.iterfind("{*}Placemark")
        ]
        return _reading(features, chosen, WGS84)
    except InputError:
        raise
    except (ElementTree.ParseError, zipfile.BadZipFile, IndexError, ValueError) as error:
        raise InputError(f"it is not valid KML ({error}).") from error


def _parts(geometry: Mapping[str, Any] | None) -> Iterator[Any]:
    kind, at = (geometry["type"], geometry.get("coordinates")) if geometry else ("", None)
    if geometry and kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _parts(member)
    elif at and kind.removeprefix("Multi") in ("Point", "Polygon"):
        for part in at if kind.startswith("Multi") else [at]:
            yield [[part]] if kind.endswith("Point") else part


def _kml_bytes(path: Path) -> bytes:
    if path.suffix.lower() == ".kml":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(".kml")]
        with archive.open(names[0]) as member:
            return member.read(LARGEST_FILE)


def _placemark(placemark: ElementTree.Element, folder: str) -> Feature:
    def rings(shape: ElementTree.Element) -> list[list[list[str]]]:
        texts = (re.sub(r"\s*,\s*", ",", c.text or "") for c in shape.iterfind(".//{*}coordinates"))
        return [[vertex.split(",") for vertex in text.split()] for text in texts]

    found = placemark.iterfind
    properties = {name: placemark.findtext(f"{{*}}{name}") for name in ("name", "description")}
    properties["folder"] = folder
    properties |= {e.get("name", ""): e.findtext("{*}value") for e in found(".//{*}Data")}
    properties |= {e.get("name", ""): e.text for e in found(".//{*}SimpleData")}
    return properties, [rings(shape) for shape in (*found(".//{*}Point"), *found(".//{*}Polygon"))]


def _reading(features: Sequence[Feature], chosen: Mapping[str, str], crs: str) -> Reading:
    names = list(dict.fromkeys(name for properties, _ in features for name in properties))
    roles = find_roles(names, chosen)
    if missing := [name for role, name in chosen.items() if role not in roles]:
        raise InputError(f"it has no property {missing[0]!r}, only {', '.join(names) or 'none'}.")
    found = (only_column(role, roles, names) for role in ("class", "scene", "error"))
    keys = ["" if k is None else names[k] for k in found]
    marks = []
    for number, (properties, parts) in enumerate(features, 1):
        values = (properties.get(key) if key else None for key in keys)
        label, scene, error = ("" if value is None else str(value).strip() for value in values)
        try:
            reach = None if is_missing(error) else to_number(error, ".")
        except ValueError as fault:
            raise InputError(f"feature {number}: {error!r} under {keys[2]} {fault}.") from None
        for part in parts:
            rings = [np.array([(v[0], v[1]) for v in ring], float) for ring in part]
            if len(rings[0]) != 1 and min(map(len, rings)) < 3:
                raise InputError(f"feature {number} is neither a point nor a whole polygon.")
            marks.append(Mark(f"feature {number}", rings, label, scene, reach))
    if others := sum(not parts for _, parts in features):
        log.warning("Left out %d features that are neither points nor polygons.", others)
    return Reading("its coordinates", "degrees" if crs == WGS84 else "map", marks, crs, keys[2])
