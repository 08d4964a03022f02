"""Opening GeoTIFF files."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.progress import Progress
from hyperswath_core.scenes import envi_header
from hyperswath_core.scenes.map_headers import grid_of_header, grid_of_raster
from hyperswath_core.scenes.mapped_files import track_mapping
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.unpack import unpack

log = logging.getLogger(__name__)

CACHE_BYTES = 64 << 20  # GDAL's default is a share of the machine's memory


def open_geotiff(path: Path, data: Path, header: Path | None, progress: Progress) -> Scene:
    """Open a GeoTIFF. If ENVI wrote a `header` for it, that header's fields are used too."""
    with gdal() as rasterio, rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        try:
            with rasterio.open(data.resolve(), driver="GTiff") as source:
                header_fields = envi_header.read_fields(header) if header else {}
                same_band_count = envi_header.number(header_fields, "bands", 0) == source.count
                describes_tiff = (
                    same_band_count and "tif" in header_fields.get("file type", "").lower()
                )
                fields = _fields(source) | (header_fields if describes_tiff else {})
                cube, in_place = _read_cube(source, data, progress)
                return Scene(
                    path,
                    cube,
                    envi_header.bands(fields, source.count),
                    envi_header.calibration(fields),
                    grid_of_raster(source) or grid_of_header(fields),
                    f"GeoTIFF, in {data.name}",
                    envi_header.names(fields),
                    in_place,
                )
        except rasterio.errors.RasterioError as error:
            raise ValueError(f"it is not a whole TIFF file: {error.__cause__ or error}") from error


def _fields(source: Any) -> dict[str, str]:
    """Return GDAL's metadata as ENVI header fields."""
    tags = [{k.lower(): v for k, v in source.tags(band).items()} for band in source.indexes]
    imagery = [source.tags(band, ns="IMAGERY") for band in source.indexes]
    lists = {key: [band.get(key, "") for band in tags] for key in ("wavelength", "fwhm", "bbl")}
    units = tags[0].get("wavelength_units") or source.tags().get("wavelength_units", "")
    if not all(lists["wavelength"]):
        units = "um"
        for key, name in (("wavelength", "CENTRAL_WAVELENGTH_UM"), ("fwhm", "FWHM_UM")):
            lists[key] = [band.get(name, "") for band in imagery]
    lists["band names"] = [(name or "").replace(",", " ") for name in source.descriptions]
    fields = {key: ",".join(values) for key, values in lists.items() if all(values)}
    fields["wavelength units"] = units
    if source.nodata is not None:
        fields["data ignore value"] = repr(source.nodata)
    if len(set(source.scales)) > 1 or any(source.offsets) or source.scales[0] <= 0:
        log.warning("%s has offsets or unequal scales; using its values as stored.", source.name)
    else:
        fields["reflectance scale factor"] = repr(1 / source.scales[0])
    return fields


def _read_cube(source: Any, data: Path, progress: Progress) -> tuple[Array, bool]:
    """Return the cube, and whether it is memory-mapped directly from the TIFF file."""
    if source.dtypes[0].startswith("complex"):
        raise ValueError("its values are complex.")
    if source.count == 1 and len(source.subdatasets) > 1:
        raise ValueError("its bands are separate pages; merge them with `gdal_merge -separate`.")
    shape, dtype = (*source.shape, source.count), np.dtype(source.dtypes[0])
    by_pixel = source.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "PIXEL"
    if offset := _contiguous_offset(source, by_pixel, data.stat().st_size):
        with data.open("rb") as file:
            dtype = dtype.newbyteorder("<" if file.read(2) == b"II" else ">")
        if by_pixel:
            return track_mapping(np.memmap(data, dtype, "r", offset, shape)), True
        planes = np.memmap(data, dtype, "r", offset, (source.count, *source.shape))
        return track_mapping(planes).transpose(1, 2, 0), True

    def read(lines: slice, samples: slice, bands: slice) -> Array:
        window = (lines.start, lines.stop), (samples.start, samples.stop)
        return np.asarray(source.read(source.indexes[bands], window=window)).transpose(1, 2, 0)

    chunk = (*source.block_shapes[0], source.count if by_pixel else 1)
    return unpack(read, shape, chunk, dtype, progress), False


def _contiguous_offset(source: Any, by_pixel: bool, file_bytes: int) -> int:
    """Return the values' byte offset if they are contiguous, in order and uncompressed; else 0."""
    rows, width = source.block_shapes[0]
    if source.compression or width != source.width or source.tags(1, ns="IMAGE_STRUCTURE"):
        return 0
    row_bytes = width * np.dtype(source.dtypes[0]).itemsize * (source.count if by_pixel else 1)
    start = next_offset = int(source.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1) or 0)
    for band in source.indexes[: 1 if by_pixel else None]:
        for strip, first in enumerate(range(0, source.height, rows)):
            if source.get_tag_item(f"BLOCK_OFFSET_0_{strip}", "TIFF", band) != str(next_offset):
                return 0
            next_offset += row_bytes * min(rows, source.height - first)
    if next_offset > file_bytes:
        raise ValueError(f"its strips call for {next_offset:,} bytes and it has {file_bytes:,}.")
    return start
