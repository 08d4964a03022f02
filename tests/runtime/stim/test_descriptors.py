import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperswath import stim_descriptors
from hyperswath_bench.peers.stim_loop import descriptors_by_loop
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stim import tiled_cube
from support.commands import SHARED, needs_shared


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(100, 5, shape).astype("f4")


def assert_matches_loop(cube, radius, pixels=None, tolerance=1e-5):
    pixels = np.argwhere(~np.isnan(cube).any(-1)) if pixels is None else pixels
    expected = descriptors_by_loop(cube, radius, pixels)
    found = stim_descriptors(cube, radius)[tuple(pixels.T)]
    allowed = tolerance * np.ptp(expected, axis=0) + 2e-7 * np.abs(expected) + 1e-9
    assert (np.abs(found - expected) <= allowed).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(3, 19), st.integers(1, 40), st.integers(1, 5))
def test_any_shape_matches_the_loop(lines, samples, bands, radius):
    assert_matches_loop(noise(lines, samples, bands), radius)


@needs_shared
@pytest.mark.parametrize("radius", range(1, 6))
@pytest.mark.parametrize("name", ["abu-beach-2.mat", "MUUFL.mat:data", "hysu/Full.tif"])
def test_real_cubes_match_the_loop_at_borders_and_seams(name, radius):
    cube = open_scene(SHARED / "data/scenes" / name).cube
    places = [[0, 1, n // 3, n // 2 - 1, n // 2, n - 2, n - 1] for n in cube.shape[:2]]
    assert_matches_loop(cube, radius, np.stack(np.meshgrid(*places), -1).reshape(-1, 2))


def test_duplicates_constant_bands_and_a_hot_pixel_match_the_loop():
    cube = noise(12, 14, 20).repeat(2, axis=1)
    cube[..., 3], cube[..., 7], cube[5, 5, 0] = 0, 12, 1e6
    assert_matches_loop(cube, 2)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -3.4e38])
def test_invalid_pixels_are_nan_and_left_out(bad):
    cube = noise(14, 15, 9)
    invalid = np.random.default_rng(1).random(cube.shape[:2]) < 0.2
    cube[invalid, 4] = bad
    found = stim_descriptors(cube, 2)
    assert (np.isnan(found) == invalid[..., None]).all()
    cube[invalid] = np.nan
    assert np.array_equal(found, stim_descriptors(cube, 2), equal_nan=True)
    assert_matches_loop(cube, 2)


def test_flat_windows_have_no_energy_and_the_least_uncertainty():
    cube = noise(20, 20, 30)
    cube[:10, :10] = cube[0, 0]
    found = stim_descriptors(cube)
    assert np.isfinite(found).all()
    assert found[:6, :6, 0].max() < 1e-4
    assert found[:6, :6, 1].max() < found[10:, 10:, 1].min()


def test_a_flat_cube_and_a_lone_pixel_are_finite_and_a_blank_cube_is_nan():
    lone = np.full((9, 9, 5), np.nan)
    lone[4, 4] = 3
    assert np.isfinite(stim_descriptors(lone)[4, 4]).all()
    assert np.isfinite(stim_descriptors(np.full((9, 9, 5), 7))).all()
    assert np.isnan(stim_descriptors(np.zeros((9, 9, 5)))).all()


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", "i8", "f2", "f8"])
def test_type_and_memory_order_do_not_matter(dtype):
    cube = noise(10, 11, 7).round()
    stored = np.asfortranarray(cube[::-1].astype(dtype))[::-1]
    assert np.array_equal(stim_descriptors(stored), stim_descriptors(cube))


def test_units_only_shift_the_uncertainty():
    cube = noise(10, 11, 7)
    shift = [0, 7 * 2 * np.log(2.0**-30), 0]
    expected = stim_descriptors(cube) + shift
    np.testing.assert_allclose(stim_descriptors(cube * 2.0**-30), expected, rtol=1e-5)


def test_tiles_and_threads_do_not_change_the_result(monkeypatch):
    cube = noise(40, 37, 12)
    whole = stim_descriptors(cube)
    monkeypatch.setattr(tiled_cube, "TILE_SIDE", 7)
    tiled = stim_descriptors(cube, threads=1)
    np.testing.assert_allclose(tiled, whole, rtol=1e-6)
    assert np.array_equal(stim_descriptors(cube, threads=3), tiled)


def test_working_memory_does_not_grow_with_the_scene():
    def peak(lines):
        cube = np.broadcast_to(noise(1, 96, 32), (lines, 96, 32))
        tracemalloc.start()
        size = stim_descriptors(cube, threads=1).nbytes
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - size

    peak(3)  # compiles, and fills the tables for this width
    assert peak(1280) < 1.2 * peak(128)


@pytest.mark.parametrize(
    ("cube", "options", "cause"),
    [
        (np.ones((4, 4)), {}, "lines, samples, bands"),
        (np.ones((0, 4, 4)), {}, "lines, samples, bands"),
        (np.ones((4, 4, 4), complex), {}, "integers or floats"),
        (np.ones((1, 1, 5000)), {}, "up to 2048 bands"),
        (np.ones((4, 4, 4)), {"radius": 0}, "from 1 to 5"),
        (np.ones((4, 4, 4)), {"radius": 6}, "from 1 to 5"),
        (np.ones((4, 4, 4)), {"radius": 2.5}, "whole number"),
        (np.ones((4, 4, 4)), {"threads": 0}, "at least 1"),
    ],
)
def test_bad_input_names_its_cause(cube, options, cause):
    with pytest.raises(InputError, match=cause):
        stim_descriptors(cube, **options)


@pytest.mark.slow
def test_narrow_registers_give_the_same_descriptors(tmp_path):
    cube = noise(13, 21, 19)
    np.save(tmp_path / "x.npy", cube)
    code = (
        "import hyperswath, numpy as n; n.save('y', hyperswath.stim_descriptors(n.load('x.npy')))"
    )
    narrow = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=narrow, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), stim_descriptors(cube), rtol=1e-6)
