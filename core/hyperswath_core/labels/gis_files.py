"""Reading points and polygons from shapefiles, GeoPackage and GPX, with pyogrio."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hyperswath_core.errors import InputError
from hyperswath_core.files import files_beside
from hyperswath_core.labels.features import Feature, mark_set_of, parts_of
from hyperswath_core.labels.marks import MarkSet

GIS_FORMATS = {".shp": "shapefile", ".gpkg": "GeoPackage", ".gpx": "GPX file"}
GPX_LAYER = "waypoints"  # the others hold tracks and routes, which mark no target


def read_gis_file(path: Path, chosen: Mapping[str, str]) -> MarkSet:
    """Of all its layers. Each feature's property `layer` names its own."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    suffix = path.suffix.lower()
    try:
        with _plainly_named(path) as plain, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Measured .M. geometry")  # heights are not read
            names = [name for name, geometry in pyogrio.list_layers(plain) if geometry]
            layers = [_layer(plain, name) for name in ([GPX_LAYER] if suffix == ".gpx" else names)]
    except (DataLayerError, DataSourceError, UnicodeError) as error:
        reason = str(error).replace(str(plain.with_suffix("")), path.stem).partition(";")[0]
        raise InputError(f"it is not a whole {GIS_FORMATS[suffix]} ({reason}).") from error
    systems = {crs for crs, features in layers if any(parts for _, parts in features)}
    if len(systems) > 1:
        raise InputError("its layers have different coordinate systems; save one layer alone.")
    features = [feature for _, own in layers for feature in own]
    return mark_set_of(features, chosen, systems.pop() if systems else "")


def _layer(path: Path, name: str) -> tuple[str, list[Feature]]:
    """Its coordinate system, which is empty if it states none, and its features."""
    import shapely
    from pyogrio.raw import read

    about, _, shapes, columns = read(path, name, force_2d=True, datetime_as_string=True)
    fields = [_values(*field) for field in zip(columns, about["dtypes"], strict=True)]
    features: list[Feature] = []
    for shape, *values in zip(shapely.from_wkb(shapes, on_invalid="fix"), *fields, strict=True):
        properties = {"layer": name} | dict(zip(about["fields"], values, strict=True))
        geometry = shapely.geometry.mapping(shape) if shape else None
        features.append((properties, list(parts_of(geometry))))
    return about["crs"] or "", features


def _values(column: Any, kind: str) -> list[Any]:
    """pyogrio gives NaN for an empty number, and so turns whole numbers into floats."""
    restore = int if kind.startswith("int") else lambda value: value
    return [None if value != value else restore(value) for value in column.tolist()]


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """Links to the file and its companions. pyogrio reads a `!` in a path as an archive's end."""
    with TemporaryDirectory() as folder:
        stem = path.stem.replace("!", "_")
        for file in files_beside(path, f"{path.stem}."):
            if file.stem == path.stem:
                Path(folder, stem + file.suffix).symlink_to(file.resolve())
        yield Path(folder, stem + path.suffix)
