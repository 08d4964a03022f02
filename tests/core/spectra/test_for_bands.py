"""A spectrum's values in a camera's bands."""

import numpy as np
import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.spectra.spectrum import Spectrum

FINE = np.arange(350.0, 2501)


def in_bands(values, wavelength_nm, centres, fwhm=None):
    spectrum = Spectrum("jacket", "jacket", np.array(values), wavelength_nm, "unknown", "a.csv")
    centres = np.array(centres, float)
    bands = Bands(centres, None if fwhm is None else np.full(len(centres), float(fwhm)))
    return spectrum.for_bands(bands, len(centres), np.arange(len(centres)))


@pytest.mark.parametrize(("fwhm", "width"), [(None, 10), (6, 6), (40, 40)])
def test_each_band_averages_over_its_width(fwhm, width):
    values = 0.5 - 0.4 * np.exp(-(((FINE - 700) / 6) ** 2))
    centres = np.arange(603, 800, 10)
    response = np.exp(-4 * np.log(2) * ((FINE - centres[:, None]) / width) ** 2)
    expected = response @ values / response.sum(1)
    assert in_bands(values, FINE, centres, fwhm) == pytest.approx(expected, abs=1e-3)


def test_a_spectrum_in_the_cameras_own_bands_is_not_blurred():
    centres = np.array([400.0, 410, 420, 415, 425, 435])  # two detectors overlap
    values = [1, 9, 2, 8, 3, 7]
    assert in_bands(values, centres, centres, 30).tolist() == values
    assert in_bands(values, centres, centres[::-1], 30).tolist() == values[::-1]


@pytest.mark.parametrize("rows_left_out", [False, True])
def test_bands_outside_the_data_or_in_a_gap_are_nan(rows_left_out):
    gap = (FINE > 1350) & (FINE < 1450)
    values = np.where(gap | (FINE == 800), np.nan, 0.3)
    kept = ~gap if rows_left_out else slice(None)
    found = in_bands(values[kept], FINE[kept], [340, 350, 800, 1349, 1400, 2501, 2510], 10)
    np.testing.assert_allclose(found, [np.nan, 0.3, 0.3, 0.3, np.nan, 0.3, np.nan])


def test_a_coarse_spectrum_is_interpolated():
    known = np.array([400.0, 450, 550, 700, 900])
    centres = np.arange(400, 901, 5)
    assert in_bands(known / 1000, known, centres) == pytest.approx(centres / 1000)


@pytest.mark.parametrize(
    ("wavelength_nm", "advice"), [(None, "one row for each band"), (FINE[:4], "--wavelengths")]
)
def test_without_wavelengths_rows_are_bands(wavelength_nm, advice):
    spectrum = Spectrum("a", "a", np.array([5, 6, 7, 8]), wavelength_nm, "unknown", "a.csv")
    assert spectrum.for_bands(Bands(), 4, np.array([0, 3])).tolist() == [5, 8]
    with pytest.raises(InputError, match=f"4 values .* 5 bands.*{advice}"):
        spectrum.for_bands(Bands(), 5, np.array([0, 3]))
