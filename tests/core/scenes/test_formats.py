"""GeoTIFF, MATLAB and NumPy scenes, and per-pixel locations."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine
from scipy.io import savemat

from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import crs_name
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.scenes import unpack
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.scene import Scene
from support.commands import SHARED, needs_shared

CUBE = np.random.default_rng(0).integers(1, 250, (37, 41, 6)).astype("i2")


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpack, "BLOCK_BYTES", 3000)
        yield


def write_tiff(path, cube=CUBE, **layout):
    lines, samples, bands = cube.shape
    where = {"crs": "EPSG:32632", "transform": Affine(2, 0, 6e5, 0, -2, 5e6)} | layout
    with (
        gdal() as rasterio,
        rasterio.open(path, "w", "GTiff", samples, lines, bands, dtype=cube.dtype, **where) as file,
    ):
        file.write(cube.transpose(2, 0, 1))
    return path


@given(
    dtype=st.sampled_from(["u1", "i2", "u2", "i4", "f4", "f8"]),
    interleave=st.sampled_from(["pixel", "band"]),
    compress=st.sampled_from(["none", "lzw", "deflate"]),
    endianness=st.sampled_from(["little", "big"]),
    tiled=st.booleans(),
    packed_bits=st.booleans(),
)
def test_any_geotiff_layout(tmp_path_factory, dtype, packed_bits, **layout):
    layout |= {"blockxsize": 16, "blockysize": 16}
    layout |= {"nbits": 12} if packed_bits and dtype == "u2" else {}
    path = write_tiff(tmp_path_factory.mktemp("tiff") / "x.TIF", CUBE.astype(dtype), **layout)
    scene = open_scene(path)
    np.testing.assert_array_equal(scene.cube, CUBE)
    assert crs_name(scene.grid.crs) == "EPSG:32632"


def test_geotiff_metadata(tmp_path):
    path = write_tiff(tmp_path / "x.tif", nodata=-9999)
    with gdal() as rasterio, rasterio.open(path, "r+") as file:
        file.scales = [1e-4] * 6
        for band in file.indexes:
            file.update_tags(band, wavelength=0.3 + band / 10, wavelength_units="Micrometers")
    scene = open_scene(path)
    np.testing.assert_allclose(scene.bands.wavelength_nm, np.arange(400, 901, 100))
    assert (scene.calibration.scale, scene.calibration.ignore) == (10_000, -9999)


@pytest.mark.parametrize("layout", [{}, {"compress": "lzw"}, {"tiled": True}])
def test_a_truncated_geotiff_is_not_read_as_zeros(tmp_path, layout):
    path = write_tiff(tmp_path / "x.tif", **layout)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"x\.tif"):
        open_scene(path)


def test_matlab_files(tmp_path):
    old, new, nm = tmp_path / "old.mat", tmp_path / "new.mat", np.linspace(400, 900, 6)
    savemat(old, {"hsi": {"Data": CUBE, "info": {"wavelength": nm}}, "rgb": CUBE[..., :3]})
    with h5py.File(new, "w", userblock_size=512) as file:
        file.create_dataset("hsi/Data", data=CUBE.T, chunks=(4, 41, 2), compression="gzip")
        file["wavelengths"] = nm[None] / 1000
    for path in (old, new):
        scene = open_scene(path)
        np.testing.assert_array_equal(scene.cube, CUBE)
        np.testing.assert_allclose(scene.bands.wavelength_nm, nm)


def test_several_cubes_in_a_matlab_file(tmp_path):
    savemat(tmp_path / "x.mat", {"raw": CUBE, "clean": CUBE + 1})
    with pytest.raises(InputError, match=r"several possible cubes: raw \(37 x 41 x 6\), clean"):
        open_scene(tmp_path / "x.mat")
    np.testing.assert_array_equal(open_scene(tmp_path / "x.mat:clean").cube, CUBE + 1)


@pytest.mark.parametrize("name", ["x.mat", "x.npy", "x.tif", "x.hdr", "x.img"])
@pytest.mark.parametrize("content", [b"", b"not a scene at all " * 20])
def test_a_file_of_another_kind_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_scene(tmp_path / name)


def test_numpy_with_a_list_of_wavelengths(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(CUBE))
    (tmp_path / "nm.txt").write_text("wavelength (nm)\n400\n500\n600.5\n700\n800\n900\n")
    scene = open_scene(tmp_path / "x.npy", wavelengths=tmp_path / "nm.txt")
    np.testing.assert_array_equal(scene.cube, CUBE)
    assert scene.bands.wavelength_nm[2] == 600.5


def test_constant_and_empty_bands_are_not_usable(tmp_path):
    cube = CUBE.astype("f4")
    cube[..., 1], cube[..., 2], cube[:5, :, 3], cube[30:] = 7, np.nan, np.nan, 0
    assert np.flatnonzero(Scene(tmp_path, cube).usable_bands()).tolist() == [0, 3, 4, 5]


def test_locations_go_both_ways_over_a_bent_flight_line(tmp_path):
    line, sample = np.indices((900, 300))
    lon = 179.99 + 4e-5 * sample + 2e-4 * np.sin(line / 50)
    places = np.dstack([(lon + 180) % 360 - 180, 60 - 2e-5 * line + 3e-6 * sample])
    places[7, 7] = -9999
    np.save(tmp_path / "f_loc.npy", places)
    np.save(tmp_path / "f_rdn.npy", np.ones((900, 300, 2), "u1"))
    grid = open_scene(tmp_path / "f_rdn.npy").grid
    pixels = np.array([[0, 451, 899, 33], [0, 250, 299, 171]])
    np.testing.assert_allclose(grid.pixels(*grid.lon_lat(*pixels)), pixels, atol=1e-6)
    assert np.isnan(grid.lon_lat(np.array([7]), np.array([7]))).all()
    assert grid.pixels(np.array([179.995]), np.array([60.01]))[0] < -100
    assert grid.pixel_m(450, 100) == pytest.approx(2.24, abs=0.03)


@needs_shared
def test_a_geotiff_with_an_envi_header_beside_it():
    for name in ("Full.tif", "Full.hdr"):
        scene = open_scene(SHARED / "data/scenes/hysu" / name)
        assert scene.cube.shape == (86, 123, 135)
        assert (scene.calibration.scale, scene.bands.wavelength_nm[0]) == (10_000, 417.4)
