"""Parsing an ENVI header's fields, and reading the bands and calibration from them."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_core.sensor.wavelength_units import (
    in_nanometres,
)

LARGEST_HEADER = 16 << 20
SATURATION = "hyperswath saturation"  # our own field, since ENVI has none for the saturation level
COMMENT = re.compile(r"^[ \t]*;[^\n}]*", re.M)
FIELD = re.compile(r"^([^=\n]*)=(?:\s*\{((?:[^{}]|\{[^{}]*\})*)\}|(.*))", re.M)
# A wavelength in a band name from GDAL: `376.44 Nanometers` or `Band 1 (0.4174 Micrometers)`.
NAMED_CENTRE = re.compile(r"(?:^|\()(\d+\.?\d*) ?(n[ma]\w*|um|micro\w+)\)?$", re.I)


def read_fields(header: Path) -> dict[str, str]:
    """Return the fields that have a value, with names in lower case and braces removed."""
    if header.stat().st_size > LARGEST_HEADER:
        raise InputError(f"{header} is over {LARGEST_HEADER >> 20} MB, so it is not a header.")
    text = COMMENT.sub("", header.read_text("utf-8-sig", "replace"))
    if not text.lstrip().upper().startswith("ENVI"):
        if re.search(r"^[ \t]*(nrows|ncols)\s", text, re.I | re.M):
            raise InputError(
                f"{header} is an ESRI (ArcGIS) header, not an ENVI one. Export the scene as ENVI, "
                "or convert it with `gdal_translate -of ENVI`."
            )
        raise InputError(f"{header} is not an ENVI header: it does not start with ENVI.")
    pairs = (
        (key, " ".join((listed or plain).split())) for key, listed, plain in FIELD.findall(text)
    )
    return {" ".join(k.lower().replace("_", " ").split()): value for k, value in pairs if value}


def number(fields: Mapping[str, str], key: str, default: float | None = None) -> float:
    """Return a field as a number. A missing field is an error unless there is a `default`."""
    if key not in fields and default is not None:
        return default
    try:
        return float(fields[key].split(";")[0])
    except KeyError:
        raise ValueError(f"the header has no `{key}`.") from None
    except ValueError:
        raise ValueError(f"`{key}` is {fields[key][:40]!r}, which is not a number.") from None


def names(fields: Mapping[str, str]) -> tuple[str, ...]:
    """Return the header's class names or, if it has none, its band names."""
    listed = fields.get("class names") or fields.get("band names")
    return tuple(name.strip() for name in listed.split(",")) if listed else ()


def calibration(fields: Mapping[str, str]) -> Calibration:
    ignore, saturation = (
        number(fields, key) if key in fields else None for key in ("data ignore value", SATURATION)
    )
    scale = number(fields, "reflectance scale factor", 1) or 1
    return Calibration(scale=scale, ignore=ignore, saturation=saturation)


def bands(fields: Mapping[str, str], count: int) -> Bands:
    centres, widths, good = (_per_band(fields, key, count) for key in ("wavelength", "fwhm", "bbl"))
    units = fields.get("wavelength units", "")
    named = [match for name in names(fields) if (match := NAMED_CENTRE.search(name))]
    if centres is None and len(named) == count:
        centres, units = np.array([match[1] for match in named], float), named[0][2]
    return Bands(*in_nanometres(centres, widths, units), None if good is None else good != 0)


def _per_band(fields: Mapping[str, str], key: str, count: int) -> Array | None:
    words = fields.get(key, "").replace(",", " ").split()
    if len(words) not in (0, count):
        raise ValueError(f"`{key}` has {len(words)} values for {count} bands.")
    return np.array([number({key: word}, key) for word in words]) if words else None
