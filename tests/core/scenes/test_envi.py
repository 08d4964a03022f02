"""The ENVI reader, against GDAL and against vendors' own headers."""

import gzip
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import crs_name
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.scenes.envi import DATA_TYPES, INTERLEAVE_AXES
from hyperswath_core.scenes.envi_writer import header_text
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.references import ReferenceFile
from support.commands import SHARED, needs_shared

CUBE = np.arange(1, 61, dtype="<u2").reshape(4, 5, 3)
VENDORS = SHARED / "data" / "envi"


def write(folder, cube=CUBE, interleave="bil", data="x.img", header="x.hdr", **fields):
    extra = {key.replace("_", " "): value for key, value in fields.items()}
    (folder / header).write_text(header_text(cube.shape, cube.dtype, interleave, extra), "utf-8")
    stored = (
        bytes(fields.get("header_offset", 0))
        + cube.transpose(INTERLEAVE_AXES[interleave]).tobytes()
    )
    (folder / data).write_bytes(gzip.compress(stored) if fields.get("file_compression") else stored)
    return folder / header


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(2, 9), st.integers(1, 9)),
    kind=st.sampled_from(list(DATA_TYPES)),
    order=st.sampled_from("<>"),
    interleave=st.sampled_from(list(INTERLEAVE_AXES)),
    offset=st.integers(0, 700),
    packed=st.integers(0, 1),
    rotation=st.integers(-179, 179),
)
def test_reads_what_gdal_reads(
    tmp_path_factory, shape, kind, order, interleave, offset, packed, rotation
):
    folder = tmp_path_factory.mktemp("envi")
    cube = np.random.default_rng(shape).uniform(0, 250, shape).astype(order + kind)
    where = f"{{UTM, 1, 1, 5e5, 4e6, 2, 2, 33, South, WGS-84, rotation={rotation}}}"
    fields = {"header_offset": offset, "file_compression": packed, "map_info": where}
    scene = open_scene(write(folder, cube, interleave, **fields))
    with gdal() as rasterio, rasterio.open(folder / "x.img") as source:
        np.testing.assert_array_equal(scene.cube, source.read().transpose(1, 2, 0))
        np.testing.assert_allclose(scene.grid.to_map(3, 1), source.xy(3, 1), rtol=1e-12)
    np.testing.assert_array_equal(scene.cube, cube)
    assert crs_name(scene.grid.crs) == "EPSG:32733"


@pytest.mark.parametrize(
    ("data", "header"),
    [
        ("x", "x.hdr"),
        ("x.dat", "x.dat.hdr"),
        ("X.RAW", "x.HDR"),
        ("a b.1.hyspex", "a b.1.hdr"),
        ("x.vendor", "x.hdr"),
        ("v1.2", "v1.2.hdr"),
        ("x [1].img.gz", "x [1].hdr"),
    ],
)
def test_either_path_of_any_pair(tmp_path, data, header):
    write(tmp_path, data=data, header=header, file_compression=int(data.endswith("gz")))
    (tmp_path / "x.png").touch()
    for name in (data, header):
        np.testing.assert_array_equal(open_scene(tmp_path / name).cube, CUBE)


def test_an_untidy_header(tmp_path):
    write(tmp_path).write_bytes(
        "ENVI\r\n; lines = 9\r\ndescription = {Müller\r\n bands = 7 }\r\n"
        "SAMPLES=5\r\nsensor type =\r\n"
        "Lines   = 4\r\nbands = 3\r\nbyte order =\r\nData Type = 12\r\ninterleave = Bil\r\n"
        "wavelength units = µm\r\n"
        "wavelength =\r\n{\r\n0.4\r\n,0.5\r\n; blue\r\n,0.6\r\n}\r\nfwhm = {}\r\n"
        "bbl = {1.0, 0.0, 1}\r\ndata ignore value = 7\r\nreflectance scale factor = 1e2".encode(
            "latin-1"
        )
    )
    scene = open_scene(tmp_path / "x.hdr")
    np.testing.assert_array_equal(scene.cube, CUBE)
    assert scene.bands.wavelength_nm.tolist() == [400, 500, 600]
    assert scene.usable_bands().tolist() == [True, False, True]
    values = scene.calibration.apply(scene.cube, np.array([0, 2]))
    np.testing.assert_allclose(values[0, 1:3], [[0.04, 0.06], [np.nan, np.nan]], rtol=1e-6)


@pytest.mark.parametrize(
    ("units", "listed", "first_nm"),
    [
        ("Nanometers", "400, 500, 600", 400),
        ("microns", "8, 9, 10.5", 8000),
        ("Unknown", "0.4, 0.5, 0.6", 400),
        ("Micrometers", "400, 500, 600", 400),
        ("Millimeters", "4e-4, 5e-4, 6e-4", 400),
        ("Angstroms", "4000, 5000, 6000", 400),
        ("Wavenumber", "1000, 1100, 1200", 10_000),
        ("", "1, 2, 3", None),
        ("nm", "0, 0, 0", None),
    ],
)
def test_wavelength_units(tmp_path, units, listed, first_nm):
    bands = open_scene(write(tmp_path, wavelength_units=units, wavelength=f"{{{listed}}}")).bands
    assert (bands.wavelength_nm is None) if first_nm is None else bands.wavelength_nm[0] == first_nm


@pytest.mark.parametrize(("interleave", "whole"), [("bil", 2), ("bip", 2), ("bsq", 0)])
def test_a_file_cut_short(tmp_path, interleave, whole):
    header = write(tmp_path, interleave=interleave)
    data = (tmp_path / "x.img").read_bytes()
    (tmp_path / "x.img").write_bytes(data[:89])
    with pytest.raises(InputError, match=r"calls for 120 bytes and x\.img has 89"):
        open_scene(header, cut_short=not whole)
    if whole:
        np.testing.assert_array_equal(open_scene(header, cut_short=True).cube, CUBE[:whole])
    (tmp_path / "x.img").write_bytes(data[:-1])
    np.testing.assert_array_equal(open_scene(header, cut_short=True).cube, CUBE[:3])
    (tmp_path / "x.img").write_bytes(data * 2)
    with pytest.raises(InputError, match="has 240"):
        open_scene(header, cut_short=True)


@pytest.mark.parametrize("stated", [0, 2])
def test_a_recording_left_open_gives_all_its_whole_lines(tmp_path, stated):
    header = write(tmp_path, lines=stated, hyperswath_recording="open")
    with (tmp_path / "x.img").open("ab") as file:
        file.write(bytes(7))
    np.testing.assert_array_equal(open_scene(header).cube, CUBE)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data_type": 6}, "complex"),
        ({"bands": "many"}, "`bands` is 'many'"),
        ({"samples": ""}, "no `samples`"),
        ({"lines": -4}, "whole number"),
        ({"lines": 10**15}, "calls for"),
        ({"wavelength": "{1, 2}"}, "2 values for 3 bands"),
        ({"reflectance_scale_factor": -1}, "above zero"),
    ],
)
def test_a_faulty_header_is_named(tmp_path, fields, message):
    with pytest.raises(InputError, match=rf"x\.hdr.*{message}"):
        open_scene(write(tmp_path, **fields))


def test_a_southern_zone_letter_and_a_rotation_with_no_equals_sign(tmp_path):
    where = "{UTM, 1, 1, 5e5, 6e6, 1, 1, 55, H, WGS-84, units  meters, rotation  90}"
    grid = open_scene(write(tmp_path, map_info=where)).grid
    assert crs_name(grid.crs) == "EPSG:32755"
    assert abs(grid.transform[1]) == pytest.approx(1)


def test_references_are_averaged_and_must_fit(tmp_path):
    scene, lines = write(tmp_path), CUBE.astype("f4")
    lines[0, 0, 0] = np.nan
    dark = write(tmp_path, lines, data="d.img", header="d.hdr")
    np.testing.assert_allclose(ReferenceFile(dark).mean(), np.nanmean(lines, 0))
    np.save(tmp_path / "white.npy", np.full((5, 3), 900))
    assert open_scene(scene, dark, tmp_path / "white.npy").calibration.white.shape == (5, 3)
    np.save(tmp_path / "white.npy", np.full((2, 6, 3), 900))
    with pytest.raises(InputError, match=r"6 samples of 3 bands.*5 samples of 3 bands"):
        open_scene(scene, dark, tmp_path / "white.npy")


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "shape", "epsg", "mean"),
    [
        ("aviris_ng/*2rdn_img.hdr", (25, 30, 425), 32611, 1.93978),
        ("aviris_ng/*_rdn_7*.hdr", (10, 10, 425), 4326, 2.6309),
        ("emit/*.hdr", (10, 10, 285), None, 0.16124),
        ("headwall/corn*.hdr", (31, 43, 580), None, 601.54393),
        ("specim_fenix/*.hdr", (1, 384, 363), None, 0.10669),
        ("resonon/*.spec.hdr", (1, 1, 240), None, 0.12077),
    ],
)
def test_vendor_files(pattern, shape, epsg, mean):
    scene = open_scene(next(VENDORS.glob(pattern)))
    assert scene.cube.shape == shape
    assert scene.cube.mean(dtype=float) == pytest.approx(mean, abs=1e-5)
    assert (scene.grid and crs_name(scene.grid.crs)) == (epsg and f"EPSG:{epsg}")
    assert 350 < scene.bands.wavelength_nm[0] < 400


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "shape", "dtype", "offset", "epsg"),
    [
        ("headwall/dark*", (1, 1600, 978), "<u2", 0, None),
        ("resonon/*.bip.hdr", (3, 3, 240), "<f4", 0, 32615),
        ("hyspex/*", (13, 384, 288), "<u2", 2662400, None),
        ("envi_software/*", (84, 146, 360), "<f4", 0, 32618),
        ("gdal/rotation*", (1, 1, 1), "u1", 0, 32612),
        ("gdal/uint16*", (20, 20, 1), ">u2", 0, 26711),
        ("gdal/aea*", (3, 434, 1), "u1", 0, None),
    ],
)
def test_vendor_headers(tmp_path, pattern, shape, dtype, offset, epsg):
    shutil.copy(next(VENDORS.glob(pattern)), tmp_path / "x.hdr")
    stored = bytes(offset) + np.full(shape, 7, dtype).tobytes()
    (tmp_path / "x").write_bytes(gzip.compress(stored) if "aea" in pattern else stored)
    scene = open_scene(tmp_path / "x.hdr")
    assert scene.cube.shape == shape
    assert (scene.cube == 7).all()
    assert not epsg or crs_name(scene.grid.crs) == f"EPSG:{epsg}"
    assert shape[2] == 1 or 350 < scene.bands.wavelength_nm[0] < 1000


def test_an_esri_header_is_named(tmp_path):
    (tmp_path / "x.hdr").write_text("BYTEORDER I\nLAYOUT BIL\nNROWS 4\nNCOLS 5\n")
    with pytest.raises(InputError, match="ESRI"):
        open_scene(tmp_path / "x.hdr")
