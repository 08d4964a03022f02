import numpy as np
import pytest

from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.cpu.picking import PixelPicker

TYPES = ["u1", "i1", "<u2", "<i2", "<i4", "<u4", "<f2", "<f4", "<f8", ">u2", ">i2", ">f4", ">f8"]
ORDERS = (0, 1, 2), (0, 2, 1), (2, 0, 1)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("references", [False, True])
@pytest.mark.parametrize("mixed", [False, True])
def test_picked_pixels_are_those_that_numpy_calibrates(dtype, references, mixed):
    for seed in range(10):
        check_random_pixels(dtype, seed, references, mixed)


def check_random_pixels(dtype, seed, references, mixed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers((2, 2, 2), (7, 12, 40)))
    raw = rng.integers(1, 100, shape).astype(dtype)
    for value in (0, 111, 120, np.nan if raw.dtype.kind == "f" else 1):
        raw[tuple(rng.integers(shape))] = value
    raw[0, 0] = 0
    dark, white = rng.uniform(0, 9, shape[1:]), rng.uniform(90, 99, shape[1:])
    white[-1, -1] = 0
    calibration = Calibration(*(dark, white) if references else (None, None), 50, 111, 120)
    used = np.flatnonzero((rng.random(shape[2]) < 0.7) | (np.arange(shape[2]) == 0))
    orders = [ORDERS[(seed + k * mixed) % 3] for k in range(2)]
    parts = [
        part.transpose(order).copy().transpose(np.argsort(order))
        for part, order in zip(np.split(raw, [1]), orders, strict=True)
    ]
    lines, samples = np.divmod(rng.permutation(shape[0] * shape[1]), shape[1])
    picked = PixelPicker(calibration, used)(parts, lines, samples)
    np.testing.assert_allclose(picked, calibration.apply(raw, used)[lines, samples], 1e-6, 1e-7)
