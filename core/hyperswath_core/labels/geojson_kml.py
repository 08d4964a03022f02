"""Reading points and polygons from GeoJSON, KML and KMZ.

GDAL is not used for these, because it silently changes their meaning. In KML it renames folders
that share a name, drops data that has no schema, and reads bad coordinates as 0, 0. In GeoJSON it
treats an unknown `crs` as WGS 84, and fetches a linked one over the network.
"""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import WGS84, named_crs
from hyperswath_core.labels.features import Feature, mark_set_of, parts_of
from hyperswath_core.labels.marks import MarkSet

LARGEST_FILE = 64 << 20


def read_geojson(path: Path, chosen: Mapping[str, str]) -> MarkSet:
    try:
        document = json.loads(path.read_bytes())
        features = [
            (feature.get("properties") or {}, list(parts_of(feature.get("geometry", feature))))
            for feature in document.get("features", [document])
        ]
        # RFC 7946 allows only WGS 84, but GIS programs still write the older `crs` member.
        crs = named_crs(document["crs"]["properties"]["name"]) if document.get("crs") else WGS84
        return mark_set_of(features, chosen, crs)
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"it is not valid GeoJSON ({error}).") from error


def read_kml(path: Path, chosen: Mapping[str, str]) -> MarkSet:
    try:
        root = ElementTree.fromstring(_kml_bytes(path).lstrip())
        features = [
            _placemark(placemark, parent.findtext("{*}name", ""))
            for parent in root.iter()
            for placemark in parent.iterfind("{*}Placemark")
        ]
        return mark_set_of(features, chosen, WGS84)
    except InputError:
        raise
    except (ElementTree.ParseError, zipfile.BadZipFile, IndexError, ValueError) as error:
        raise InputError(f"it is not valid KML ({error}).") from error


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

    find_all = placemark.iterfind
    properties = {name: placemark.findtext(f"{{*}}{name}") for name in ("name", "description")}
    properties["folder"] = folder
    properties |= {e.get("name", ""): e.findtext("{*}value") for e in find_all(".//{*}Data")}
    properties |= {e.get("name", ""): e.text for e in find_all(".//{*}SimpleData")}
    return properties, [
        rings(shape) for shape in (*find_all(".//{*}Point"), *find_all(".//{*}Polygon"))
    ]
