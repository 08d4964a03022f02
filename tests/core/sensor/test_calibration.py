import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperswath_core.errors import InputError
from hyperswath_core.scenes.windows import windows
from hyperswath_core.sensor.calibration import Calibration

RNG = np.random.default_rng(0)
DARK, WHITE = RNG.uniform(90, 110, (7, 5)), RNG.uniform(3000, 3500, (7, 5))
RAW = RNG.integers(200, 2900, (6, 7, 5), np.uint16)
REFLECTANCE = (RAW - DARK) / (WHITE - DARK)


def test_a_bad_value_spoils_its_pixel_for_scoring_and_its_band_for_showing():
    raw, calibration = RAW.copy(), Calibration(DARK, WHITE, saturation=4095)
    raw[1, 2, 3], raw[4, 5] = 4095, 0
    wanted = REFLECTANCE.copy()
    wanted[1, 2, 3] = wanted[4, 5] = np.nan
    bands, samples = np.array([3, 1, 0]), slice(2, None, 3)
    shown = calibration.apply_by_band(raw[:, samples][..., bands], bands, samples)
    np.testing.assert_allclose(shown, wanted[:, samples][..., bands], atol=2e-7)
    wanted[1, 2] = np.nan
    np.testing.assert_allclose(calibration.apply(raw, np.arange(5)), wanted, atol=2e-7)


@given(*[st.integers(-10, 10)] * 2, *[st.integers(1, 10)] * 2)
def test_a_window_is_nan_past_the_edges(top, left, lines, samples):
    used, shape = np.array([0, 2, 3]), (lines, samples)
    (found,) = windows(RAW, np.array([[top, left]]), shape, Calibration(DARK, WHITE), used)
    padded = np.pad(REFLECTANCE[..., used], [(20, 20), (20, 20), (0, 0)], constant_values=np.nan)
    np.testing.assert_allclose(found, padded[20 + top :, 20 + left :][:lines, :samples], atol=2e-7)


def test_a_dark_alone_is_subtracted_and_a_white_alone_is_refused():
    dark, raw = np.array([[10.0, 20], [30, np.nan]]), np.array([[[14, 28], [50, 60]]], "u2")
    alone = Calibration(dark, scale=2)
    for calibration in (alone, Calibration(*alone.references)):
        np.testing.assert_array_equal(
            calibration.apply(raw, np.arange(2)), [[[2, 4], [np.nan] * 2]]
        )
    with pytest.raises(InputError, match="needs a dark"):
        Calibration(white=dark)
