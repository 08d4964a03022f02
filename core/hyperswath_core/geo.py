"""Where a scene's pixels are on the ground."""

import logging
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.envi_header import read_fields
from hyperswath_core.errors import InputError

log = logging.getLogger(__name__)

WGS84 = "EPSG:4326"
MAP_FIELDS = ("map info", "projection info", "coordinate system string")
EARTH_RADIUS_M = 6_371_000


class Grid(ABC):
    """Whole lines and samples are the centres of pixels. NaN is a place that is not known."""

    crs: str  # empty where the coordinates are not tied to the Earth
    envi_fields: dict[str, str]  # what an ENVI header of the same pixels says

    @abstractmethod
    def to_map(self, line: Array, sample: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def from_map(self, x: Array, y: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def __str__(self) -> str: ...

    def lon_lat(self, line: Array, sample: Array) -> tuple[Array, Array]:
        """WGS 84 degrees."""
        lon, lat = reproject(self.crs, WGS84, *self.to_map(line, sample))
        return (lon + 180) % 360 - 180, lat

    def pixels(self, x: Array, y: Array, crs: str = "") -> tuple[Array, Array]:
        """Fractional line and sample of coordinates in `crs`, by default the grid's own."""
        return self.from_map(*reproject(crs, self.crs, x, y) if crs else (x, y))

    def pixel_m(self, line: float, sample: float) -> float:
        """The shorter side of the pixel there."""
        corner = np.array([line, line + 1, line]), np.array([sample, sample, sample + 1])
        x, y = self.to_map(*corner)
        if self.crs:
            lon, lat = np.radians(np.unwrap(self.lon_lat(*corner), period=360))
            x, y = EARTH_RADIUS_M * lon * np.cos(lat[0]), EARTH_RADIUS_M * lat
        return float(np.hypot(x[1:] - x[0], y[1:] - y[0]).min())


@dataclass(frozen=True)
class MapGrid(Grid):
    crs: str
    transform: tuple[float, ...]  # a, b, c, d, e, f of x = a sample + b line + c, from the corner
    envi_fields: dict[str, str]

    def to_map(self, line: Array, sample: Array) -> tuple[Array, Array]:
        a, b, c, d, e, f = self.transform
        across, down = sample + 0.5, line + 0.5
        return a * across + b * down + c, d * across + e * down + f

    def from_map(self, x: Array, y: Array) -> tuple[Array, Array]:
        a, b, c, d, e, f = self.transform
        across, down = np.linalg.inv([[a, b], [d, e]]) @ [x - c, y - f]
        return down - 0.5, across - 0.5

    def __str__(self) -> str:
        a, b, c, d, e, f = self.transform
        turn = np.degrees(np.arctan2(b, a))
        return (
            f"{crs_name(self.crs)}; corner {c:.10g}, {f:.10g}; pixels {np.hypot(a, d):.6g} x "
            f"{np.hypot(b, e):.6g}" + (f"; rotated {turn:.6g} degrees" if turn else "")
        )


@contextmanager
def gdal() -> Iterator[Any]:
    """Give rasterio, with GDAL's messages sent to the log and no warning about plain images."""
    import rasterio

    # Not in `catch_warnings`, since several threads open scenes at once.
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=PendingDeprecationWarning, module="rasterio|affine")
    with rasterio.Env():
        yield rasterio


def reproject(source: str, target: str, x: Array, y: Array) -> tuple[Array, Array]:
    """NaN where a place has no coordinates in `target`."""
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    if source == target or not len(x):
        return x, y
    moved = np.full((2, len(x)), np.nan)
    sound = np.isfinite(x) & (np.abs(y) <= (90 if source == WGS84 else 1e12))
    try:
        with gdal():
            moved[:, sound] = transform(source, target, x[sound], y[sound])
    except CPLE_BaseError:  # GDAL fails the whole batch for one such place
        if len(x) > 1:
            halves = np.array_split([x, y], 2, axis=1)
            moved = np.hstack([reproject(source, target, *half) for half in halves])
    moved[~np.isfinite(moved)] = np.nan
    return moved[0], moved[1]


def crs_name(crs: str) -> str:
    if not crs:
        return "no coordinate system"
    with gdal() as rasterio:
        code = rasterio.crs.CRS.from_user_input(crs).to_epsg(confidence_threshold=70)
    return f"EPSG:{code}" if code else crs.split('"')[1]


def named_crs(name: str) -> str:
    """From a name that ends in an EPSG code, or in CRS84."""
    if name.upper().endswith("CRS84"):
        return WGS84
    code = re.fullmatch(r"(?:.*EPSG\W[\d.]*?\W*)?(\d{4,6})", name.strip(), re.IGNORECASE)
    with gdal() as rasterio:
        try:
            return str(rasterio.crs.CRS.from_epsg(int(code[1]) if code else 0))
        except rasterio.errors.CRSError:
            raise InputError(f"{name!r} is not a known EPSG code, such as EPSG:32616.") from None


def grid_of_header(fields: Mapping[str, str]) -> MapGrid | None:
    """GDAL reads the map from a header that holds nothing else."""
    stated = {key: f"{{{fields[key]}}}" for key in MAP_FIELDS if key in fields}
    if "map info" not in stated:
        return None
    stated["map info"] = _standard_map_info(fields["map info"])
    if re.search("foot_us|survey.foot", fields.get("coordinate system string", ""), re.I):
        # GDAL would put the international foot in its place, and move the scene by some feet.
        stated["map info"] = stated["map info"].replace("units=Feet", "units=US Feet")
    text = "ENVI\nsamples = 2\nlines = 1\nbands = 1\ndata type = 1\n"
    with gdal() as rasterio, rasterio.MemoryFile(b"\0\0", filename="map.img") as data:
        text += "".join(f"{key} = {value}\n" for key, value in stated.items())
        folder = data.name.split("/")[2]
        with (
            rasterio.MemoryFile(text.encode(), dirname=folder, filename="map.hdr"),
            data.open(driver="ENVI") as source,
        ):
            return _grid(source, stated)


def grid_of_raster(source: Any) -> MapGrid | None:
    """The map of an open rasterio dataset. GDAL words it for an ENVI header."""
    if (grid := _grid(source, {})) is None:
        return None
    layout = {"width": 2, "height": 1, "count": 1, "dtype": "uint8"}
    with gdal() as rasterio, TemporaryDirectory() as folder:
        where = {"crs": source.crs, "transform": source.transform}
        rasterio.open(Path(folder, "map.img"), "w", "ENVI", **layout, **where).close()
        worded = grid_of_header(read_fields(Path(folder, "map.hdr")))
    if worded and np.allclose(worded.transform, grid.transform, 1e-9, 1e-12):
        return MapGrid(grid.crs, grid.transform, worded.envi_fields)
    log.warning(
        "An ENVI header cannot state the skewed grid of %s, so its scores will have no map info. "
        "Detections still have their coordinates.",
        source.name,
    )
    return grid


def _grid(source: Any, envi_fields: dict[str, str]) -> MapGrid | None:
    crs, transform = source.crs, source.transform
    if transform.is_identity or transform.is_degenerate:
        return None
    on_earth = crs and (crs.is_projected or crs.is_geographic)
    return MapGrid(crs.wkt if on_earth else "", tuple(transform)[:6], envi_fields)


def _standard_map_info(text: str) -> str:
    """Resonon writes `15, T` and `rotation  10`; GDAL takes these as north and as no rotation."""
    items = [
        re.sub(r"^(units|rotation)[\s=]+", lambda m: f"{m[1].lower()}=", item.strip(), flags=re.I)
        for item in text.split(",")
    ]
    if items[0].upper() == "UTM" and len(items) > 8 and len(letter := items[8].upper()) == 1:
        # S is the band from 32 to 40 degrees north, or else short for south.
        south = letter < "N" or (letter == "S" and not 3.5e6 < float(items[4]) < 4.5e6)
        items[8] = "South" if south else "North"
    return "{" + ", ".join(items) + "}"
