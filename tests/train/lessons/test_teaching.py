"""Whole trainings from a spectrum and from mistakes, tested on another flight."""

import numpy as np
import pytest

import hyperswath
from hyperswath_core.scenes.simulator import simulate_flight, tarp_spectra
from support.commands import hyperswath as command


@pytest.fixture(scope="module")
def next_flight():
    return simulate_flight(400, 83, bands=40, seed=3)


def reflectance_of(flight):
    return ((flight.counts - flight.dark) / (flight.white - flight.dark)).astype("f4")


def share_flagged(result, places, class_id=0):
    return (result.scores > result.thresholds)[..., class_id][tuple(places[:, :2].T)].mean()


def test_a_laboratory_spectrum_finds_its_material_alone(survey, next_flight, tmp_path):
    nm = np.arange(350, 1100, 5.0)
    laboratory = 100 * tarp_spectra(nm)[1] * np.linspace(1.15, 0.9, len(nm))
    rows = "".join(f"{x / 1000},{y}\n" for x, y in zip(nm, laboratory, strict=True))
    (tmp_path / "red.csv").write_text(f"wavelength,red tarp\n{rows}")
    references = "--dark", survey / "dark.hdr", "--white", survey / "white.hdr"
    words = "--spectrum", tmp_path / "red.csv", "-o", tmp_path / "m.hsw"
    assert "percent" in command("train", survey / "flight.hdr", *references, *words)
    green, red = (next_flight.targets[next_flight.targets[:, 2] == k] for k in (0, 1))
    for mode in ("pixel", "context"):
        result = hyperswath.detect(tmp_path / "m.hsw", reflectance_of(next_flight), mode=mode)
        assert result.classes == ("red tarp",)
        assert share_flagged(result, red) >= 0.8
        assert share_flagged(result, green) == 0


def with_roofs(cube, flight, seed):
    """Add a material that is much like the red tarp, and return its places."""
    rng, nm = np.random.default_rng(seed), flight.wavelength_nm
    roof = tarp_spectra(nm)[1] * (1 + 0.12 * np.sin(nm / 45))
    places = np.column_stack([np.arange(3, len(cube), 40), rng.integers(3, 80, len(cube) // 40)])
    at = tuple(places.T)
    cube[at] += rng.uniform(0.4, 0.9, (len(places), 1)) * (roof - cube[at])
    return places


def test_a_marked_false_alarm_stops_on_another_flight(adaptive_model, next_flight):
    """The earlier model's scenes are not given."""
    second = simulate_flight(120, 83, bands=40, seed=4)
    cube, later = reflectance_of(second), reflectance_of(next_flight)
    marks, roofs = with_roofs(cube, second, 0), with_roofs(later, next_flight, 1)
    red = adaptive_model.classes.index("red tarp")
    assert share_flagged(hyperswath.detect(adaptive_model, later), roofs, red) >= 0.8
    model = hyperswath.train(cube, not_target=marks + 1, add_to=adaptive_model)
    assert model.classes == adaptive_model.classes
    for options in ({}, {"mode": "context"}, {"frozen": True}):
        result = hyperswath.detect(model, later, **options)
        assert share_flagged(result, roofs, red) == 0, options
        for k in range(2):
            targets = next_flight.targets[next_flight.targets[:, 2] == k]
            assert share_flagged(result, targets, k) >= 0.7, options
