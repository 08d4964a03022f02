"""What a detector does with other bands, and with data at another level."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spectral import BandResampler

from hyperswath_core.errors import InputError
from hyperswath_core.model.parity import log_odds_error
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_core.sensor.resampling import find_resampling
from hyperswath_runtime.detector import Detector

NM = np.linspace(400, 1000, 40)


def smooth(nm):
    return 0.4 + 0.2 * np.sin(nm / 60)


@given(count=st.integers(30, 400), low=st.floats(350, 402), high=st.floats(998, 1100))
def test_resampling_recovers_a_smooth_spectrum(count, low, high):
    source = np.linspace(low, high, count)[::-1]
    found = find_resampling(Bands(NM), 40, np.arange(40), Bands(source))
    np.testing.assert_allclose(found(smooth(source)[found.used]), smooth(NM), atol=4e-3)


def test_finer_bands_are_averaged_as_spectral_python_does():
    fine = np.arange(350, 1050, 2.0)
    spectrum = smooth(fine) + 0.2 * (-1) ** np.arange(len(fine))
    found = find_resampling(Bands(NM), 40, np.arange(40), Bands(fine))
    np.testing.assert_allclose(
        found(spectrum[found.used]), BandResampler(fine, NM)(spectrum), atol=0.03
    )


@pytest.mark.parametrize("mode", ["score", "context"])
def test_resampling_is_folded_into_the_model(model, reflectance, mode, caplog):
    source = np.linspace(395, 1005, 57)
    cube = np.apply_along_axis(lambda x: np.interp(source, NM, x), 2, reflectance[:25, :25])
    other = Detector(model, bands=Bands(source))
    assert "resampled" in caplog.text
    wanted = getattr(Detector(model), mode)(other.resampling(cube[..., other.resampling.used]))
    assert log_odds_error(getattr(other, mode)(cube), wanted) < 1e-3


def test_the_same_bands_among_others_give_the_same_scores(model, reflectance):
    wider = np.r_[NM[0] - 15.38, model.bands.wavelength_nm, NM[-1] + 15.38]
    cube = np.pad(reflectance[:9], ((0, 0), (0, 0), (1, 1)), constant_values=np.nan)
    scores = Detector(model, bands=Bands(wider)).score(cube)
    assert log_odds_error(scores, Detector(model).score(reflectance[:9])) < 2e-4


def test_a_band_that_the_scene_calls_bad_is_not_read(model, reflectance):
    cube, good = reflectance[:9].copy(), np.arange(40) != 30
    cube[..., 30] = np.nan
    assert np.isfinite(Detector(model, bands=replace(model.bands, good=good)).score(cube)).all()


@pytest.mark.parametrize("nm", [NM + 40, NM[:30], np.r_[NM[:10], NM[20:]], NM * 2.5])
def test_bands_that_do_not_cover_the_model_are_refused(model, nm):
    with pytest.raises(InputError, match="do not cover"):
        Detector(model, bands=Bands(nm))


def test_the_wrong_units_are_refused_even_after_the_right_ones(model, flight, reflectance, caplog):
    detector = Detector(model)
    detector.score(reflectance), detector.score(reflectance[0, 0])
    for call in (detector.score, detector.context, detector.check_level):
        for wrong in (flight.counts, reflectance * 10_000, reflectance * 100, reflectance / 10_000):
            with pytest.raises(InputError, match="level of the training data"):
                call(wrong)
    for wrong in (flight.counts[0, 0], reflectance[0, 0] * 10_000):
        with pytest.raises(InputError, match="above the level"):
            detector.score(wrong)
    with pytest.raises(InputError, match="real numbers"):
        detector.score(reflectance[0, 0] * 1j)
    detector.score(reflectance[0, 0] / 10_000)
    assert "below the level" in caplog.text
    with pytest.raises(InputError, match="for raw counts only"):
        Detector(model, Calibration(flight.dark, flight.white)).score(reflectance)


def test_shadow_glints_and_brighter_days_pass_quietly(model, reflectance, caplog):
    detector, mostly_black = Detector(model), reflectance.copy()
    mostly_black[15:] *= 1e-4
    for fine in (reflectance * 1.25, reflectance / 15, mostly_black, np.zeros((2, 3, 40))):
        detector.score(fine)
    for level in (0, 0.001, 1.5, 5, np.nan):
        detector.score(np.full(40, level))
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
