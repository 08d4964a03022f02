"""What training is given for spectra and for an earlier model, before any network is trained."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hyperswath
from hyperswath.api.lessons import apart_from_ground, with_shared_names
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.scenes.simulator import tarp_spectra
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.spectra.spectrum import Spectrum
from hyperswath_train import build
from hyperswath_train.data.bags import make_bags
from hyperswath_train.lessons.course import PLANTED, Lessons, plan_course
from hyperswath_train.recipes import DEFAULT


@pytest.fixture
def scene(flight, reflectance):
    return Scene(Path("flight"), reflectance, Bands(flight.wavelength_nm))


def red_tarp(first_nm=350, last_nm=1100):
    nm = np.arange(first_nm, last_nm, 2.0)
    return Spectrum("red", "red", tarp_spectra(nm)[1], nm, "reflectance", "red.csv")


def matches(course):
    return {(x.line, x.sample) for x in course.points if x.scene != PLANTED}


def test_the_matches_are_the_unmarked_targets(scene, flight):
    found = matches(plan_course([scene], [], Lessons([red_tarp()]), 0))
    assert found
    assert found <= {(line, sample) for line, sample, k in flight.targets.tolist() if k == 1}


def test_a_scene_with_no_target_has_no_match(scene, flight):
    cube = scene.cube.copy()
    cube[tuple(flight.targets[:, :2].T)] = np.nan
    assert not matches(plan_course([replace(scene, cube=cube)], [], Lessons([red_tarp()]), 0))


def test_a_background_scene_is_not_searched(scene):
    assert not matches(plan_course([scene], [], Lessons([red_tarp()], clear_scenes=1), 0))


def test_a_match_on_ground_that_is_marked_as_no_target_is_dropped(scene):
    found = matches(plan_course([scene], [], Lessons([red_tarp()]), 0))
    marks = [Point(line + 1, sample - 2) for line, sample in found]
    assert not matches(plan_course([scene], [], Lessons([red_tarp()], marks), 0)) & found


def test_bands_that_the_spectrum_lacks_are_left_out(scene, flight, caplog):
    course = plan_course([scene], [], Lessons([red_tarp(500)]), 0)
    used = make_bags(course.scenes, course.points, 0, course.givens).used
    assert used.tolist() == np.flatnonzero(flight.wavelength_nm > 497).tolist()
    assert "not used" in caplog.text
    with pytest.raises(InputError, match="cover only"):
        plan_course([scene], [], Lessons([red_tarp(900)]), 0)


def test_an_earlier_models_classes_stay_first(scene, adaptive_model):
    course = plan_course([scene], [Point(9, 9, "new")], Lessons(earlier=adaptive_model), 0)
    bags = make_bags(course.scenes, course.points, 0, course.givens)
    assert bags.classes == (*adaptive_model.classes, "new")
    assert bags.is_real.sum() == 1


def test_a_model_with_no_memory_is_refused(scene, adaptive_model):
    with pytest.raises(InputError, match="cannot be added to"):
        plan_course([scene], [], Lessons(earlier=replace(adaptive_model, memory=None)), 0)


@pytest.mark.parametrize("label", ["background", "Background", "not-target", "FALSE_ALARM"])
def test_some_labels_mark_no_target(label):
    target, ground = Point(1, 1, "tarp"), Point(2, 2, label)
    assert apart_from_ground([target, ground]) == ([target], [ground])


def test_a_class_is_spelled_one_way():
    points, _ = with_shared_names(["Red Tarp"], [Point(1, 1, "red_tarp"), Point(2, 2)], [])
    assert [point.label for point in points] == ["Red Tarp"] * 2


@pytest.fixture
def lessons_of(monkeypatch):
    """Calls `train`, and returns the points and lessons that the networks would learn from."""

    def stop(scenes, points, *rest):
        raise LookupError(points, rest[-1])

    monkeypatch.setattr(build, "build_model", stop)

    def read(*arguments, **options):
        with pytest.raises(LookupError) as stopped:
            hyperswath.train(*arguments, **options)
        return stopped.value.args

    return read


def test_marks_of_no_target_survive_the_other_options(lessons_of, reflectance, tmp_path, caplog):
    caplog.set_level("INFO")
    (tmp_path / "p.csv").write_text("r,c,class\n9,9,tarp\n20,20,car\n30,30,background\n")
    (tmp_path / "alarms.csv").write_text("line,sample,class\n50,50,tarp\n")
    points, lessons = lessons_of(
        reflectance,
        tmp_path / "p.csv",
        not_target=tmp_path / "alarms.csv",
        classes="tarp",
        columns={"line": "r", "sample": "c"},
        background=reflectance[::-1],
    )
    assert [x.line for x in points] == [9]
    assert [x.line for x in lessons.not_targets] == [30, 50]
    assert "1 tarp" in caplog.text
    assert "1 car" not in caplog.text


def test_a_spectrum_named_background_is_no_target(lessons_of, scene, flight):
    green, red = tarp_spectra(flight.wavelength_nm).astype("f4")
    _, lessons = lessons_of(scene, spectrum={"red": list(red), "Background": green})
    givens = plan_course([scene], [], lessons, 0).givens
    assert givens.classes == ("red",)
    np.testing.assert_allclose(givens.not_target_spectra, [[green]])


def test_a_point_with_no_class_is_refused_by_a_model_of_several(adaptive_model, reflectance):
    with pytest.raises(InputError, match="Give each new point"):
        hyperswath.train(reflectance, [(9, 9)], add_to=adaptive_model)


def test_an_earlier_models_odd_targets_are_all_kept(adaptive_model):
    prior = adaptive_model.adaptation
    odd = prior.marked[:1] * (1 + 0.5 * np.sin(np.arange(1, 5)[:, None] * np.arange(40) / 7))
    marked, classes = np.concatenate([odd, prior.marked]), np.r_[[0] * 4, prior.marked_classes]
    earlier = replace(
        adaptive_model, adaptation=replace(prior, marked=marked, marked_classes=classes)
    )
    brief = replace(DEFAULT, teacher_steps=2, student_steps=2)
    model = build.build_model([], [], brief, lessons=Lessons(earlier=earlier))
    np.testing.assert_allclose(model.adaptation.marked, marked, 1e-5)
