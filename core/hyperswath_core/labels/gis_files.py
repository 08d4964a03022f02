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
GPX_LAYER = "waypoints"  # the other layers hold tracks and routes, which mark no target


def read_gis_file(path: Path, chosen: Mapping[str, str]) -> MarkSet:
    """Read the marks of all layers. Each feature gets its layer's name as the property `layer`."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    suffix = path.suffix.lower()
    try:
        with _safely_named(path) as safe_path, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Measured .M. geometry")  # heights are not read
            names = [name for name, geometry in pyogrio.list_layers(safe_path) if geometry]
            layers = [
                _read_layer(safe_path, name)
                for name in ([GPX_LAYER] if suffix == ".gpx" else names)
            ]
    except (DataLayerError, DataSourceError, UnicodeError) as error:
        reason = str(error).replace(str(safe_path.with_suffix("")), path.stem).partition(";")[0]
        raise InputError(f"it is not a whole {GIS_FORMATS[suffix]} ({reason}).") from error
    systems = {crs for crs, features in layers if any(parts for _, parts in features)}
    if len(systems) > 1:
        raise InputError("its layers have different coordinate systems; save one layer alone.")
    features = [feature for _, layer_features in layers for feature in layer_features]
    return mark_set_of(features, chosen, systems.pop() if systems else "")


def _read_layer(path: Path, name: str) -> tuple[str, list[Feature]]:
    """Return a layer's coordinate system (empty if it states none) and its features."""
    import shapely
    from pyogrio.raw import read

    metadata, _, shapes, columns = read(path, name, force_2d=True, datetime_as_string=True)
    fields = [_column_values(*field) for field in zip(columns, metadata["dtypes"], strict=True)]
    features: list[Feature] = []
    for shape, *values in zip(shapely.from_wkb(shapes, on_invalid="fix"), *fields, strict=True):
        properties = {"layer": name} | dict(zip(metadata["fields"], values, strict=True))
        geometry = shapely.geometry.mapping(shape) if shape else None
        features.append((properties, list(parts_of(geometry))))
    return metadata["crs"] or "", features


def _column_values(column: Any, kind: str) -> list[Any]:
    """Return a column as a list, with None for empty cells and with integers restored.

    pyogrio returns NaN for an empty number, which turns a column of integers into floats.
    """
    restore = int if kind.startswith("int") else lambda value: value
    return [None if value != value else restore(value) for value in column.tolist()]


@contextmanager
def _safely_named(path: Path) -> Iterator[Path]:
    """Yield a temporary link to the file, with no `!` in its name, beside links to its sidecars.

    pyogrio would read a `!` in a path as the end of an archive's name.
    """
    with TemporaryDirectory() as folder:
        stem = path.stem.replace("!", "_")
        for file in files_beside(path, f"{path.stem}."):
            if file.stem == path.stem:
                Path(folder, stem + file.suffix).symlink_to(file.resolve())
        yield Path(folder, stem + path.suffix)
