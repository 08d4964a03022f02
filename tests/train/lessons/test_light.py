"""A spectrum is brought to the scene's units, or refused; unlike units are never just compared."""

import numpy as np
import pytest

from hyperswath_core.errors import InputError
from hyperswath_core.scenes.simulator import tarp_spectra
from hyperswath_core.spectra.spectrum import Spectrum
from hyperswath_train.lessons.light import SceneLight

NM = np.linspace(400, 1000, 40)
TARP = tarp_spectra(NM)[1]
SUN = np.exp(-(((NM - 550) / 450) ** 2)) * (1 - 0.6 * np.exp(-(((NM - 940) / 25) ** 2)))
SUN = SUN * (1 - 0.5 * np.exp(-(((NM - 762) / 12) ** 2)))


@pytest.fixture
def convert(reflectance):
    def convert(light, values, quantity, centres=NM):
        scene = SceneLight(light * reflectance.reshape(-1, len(NM)), centres, False)
        return scene.in_scene_units(Spectrum("a", "a", values, NM, quantity, "a.csv"), values)

    return convert


@pytest.mark.parametrize("quantity", ["unknown", "reflectance"])
def test_reflectance_is_used_as_it_is(convert, quantity, caplog):
    assert np.array_equal(convert(1, TARP, quantity), TARP)
    assert not caplog.messages


def test_percent_is_recognised_and_that_is_said(convert, caplog):
    np.testing.assert_allclose(convert(1, 100 * TARP, "unknown"), TARP)
    assert "percent" in caplog.text


@pytest.mark.parametrize("quantity", ["unknown", "other"])
@pytest.mark.parametrize("level", [1, 3000])
def test_the_cameras_own_view_is_used_as_it_is(convert, quantity, level, caplog):
    seen = level * SUN * TARP
    assert np.array_equal(convert(level * SUN, seen, quantity), seen)
    assert not caplog.messages


@pytest.mark.parametrize("quantity", ["unknown", "reflectance"])
@pytest.mark.parametrize("level", [0.01, 1, 3000])
def test_the_light_is_estimated_and_that_is_said(convert, quantity, level, caplog):
    ratio = convert(level * SUN, TARP, quantity) / (level * SUN * TARP)
    assert 0.4 < ratio.min() < ratio.max() < 2
    assert "the light is estimated" in caplog.text


@pytest.mark.parametrize(
    ("light", "values", "quantity"),
    [(1, 3000 * TARP, "unknown"), (1, SUN * TARP, "other"), (3000 * SUN, SUN * TARP, "other")],
)
def test_other_units_are_refused(convert, light, values, quantity):
    with pytest.raises(InputError, match="not in the scene's units"):
        convert(light, values, quantity)


def test_light_cannot_be_estimated_without_wavelengths(convert):
    with pytest.raises(InputError, match="--wavelengths"):
        convert(3000, TARP, "reflectance", None)
