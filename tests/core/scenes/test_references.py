import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperswath_core.scenes.envi_writer import envi_writer
from hyperswath_core.scenes.opening import SceneOptions
from hyperswath_core.scenes.references import ReferenceAverage, ReferenceFile
from hyperswath_core.sensor.calibration import Calibration


@given(st.integers(0, 999), st.sets(st.integers(1, 8)))
def test_the_mean_does_not_depend_on_how_the_lines_arrive(seed, cuts):
    lines = np.random.default_rng(seed).integers(4000, 4200, (9, 3, 4), np.uint16)
    average = ReferenceAverage(3, 4, Calibration(saturation=4095))
    for part in np.split(lines, sorted(cuts)):
        average.add(part)
    wanted = np.ma.masked_greater_equal(lines, 4095).mean(0).filled(np.nan)
    np.testing.assert_allclose(average.mean, wanted)


@pytest.mark.parametrize(
    ("option", "stated", "white"),
    [(4095, None, 3000), (None, "4095", 3000), (5000, "4095", 3365), (None, None, 3365)],
)
def test_a_scenes_saturation_level_applies_to_its_references(tmp_path, option, stated, white):
    np.save(tmp_path / "dark.npy", np.full((2, 5), 100, "u2"))
    np.save(tmp_path / "white.npy", np.full((3, 2, 5), [[[3000]], [[4095]], [[3000]]], "u2"))
    fields = {"hyperswath saturation": stated} if stated else {}
    with envi_writer(tmp_path / "scene.hdr", "bil", fields) as append:
        append(np.full((4, 2, 5), 900, "u2"))
    options = SceneOptions(tmp_path / "dark.npy", tmp_path / "white.npy", option)
    assert (options.open(tmp_path / "scene.hdr").calibration.white == white).all()


def test_a_finished_mean_may_lie_above_the_level_but_not_on_it(tmp_path):
    np.save(tmp_path / "white.npy", [[3000.5, 4095], [7000, 8190]])
    mean = ReferenceFile(tmp_path / "white.npy").mean(4095)
    np.testing.assert_array_equal(mean, [[3000.5, np.nan], [7000, 8190]])
