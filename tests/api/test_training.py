"""`train` and `evaluate` in Python, and the forms that points may take."""

import csv
from dataclasses import replace

import numpy as np
import pandas
import pytest

import hyperswath
from hyperswath import HyperswathError
from hyperswath.api.points import as_points
from hyperswath.api.scenes import as_scenes, with_unique_names
from hyperswath_core.model.model_file import model_to_bytes
from hyperswath_core.scenes.simulator import CLASSES, simulate_flight
from support.commands import hyperswath as command

MASK = np.zeros((120, 83), bool)
MASK[5, 6] = MASK[70:72, 8] = True


@pytest.fixture(scope="module")
def from_arrays(flight, survey, scene, tmp_path_factory):
    """A model of the survey's arrays, with two of its points in a file and the rest in a list."""
    lines = (survey / "points.csv").read_text().splitlines()
    (first := tmp_path_factory.mktemp("points") / "first.csv").write_text("\n".join(lines[:3]))
    rest = [(int(line), int(sample), name) for line, sample, name in csv.reader(lines[3:])]
    options = {"dark": flight.dark, "white": flight.white, "wavelengths": scene.bands.wavelength_nm}
    return hyperswath.train(flight.counts, points=[first, rest], **options)


def read(given, scenes, **options):
    return [(p.line, p.sample, p.label) for p in as_points("points", given, scenes, **options)]


def test_arrays_train_the_model_that_files_do(from_arrays, adaptive_model, tmp_path):
    without_record = replace(from_arrays, training=adaptive_model.training)
    assert model_to_bytes(without_record) == model_to_bytes(adaptive_model)
    from_arrays.save(str(tmp_path / "model.hsw"))
    assert hyperswath.load_model(tmp_path / "model.hsw").id == from_arrays.id
    (tmp_path / "notes.txt").touch()
    with pytest.raises(HyperswathError, match=r"not a \.hsw model"):
        from_arrays.save(tmp_path / "notes.txt")


def test_evaluate_leads_with_a_verdict_and_knows_the_training_scene(
    from_arrays, survey, references, tmp_path
):
    from_arrays.save(model := tmp_path / "model.hsw")
    scene, truth = survey / "flight.hdr", survey / "points.csv"
    evaluation = hyperswath.evaluate(model, scene, truth, **references)
    assert evaluation.training_scene
    assert evaluation.verdict.startswith("Verdict: This is the training scene")
    words = (f"--{name}={path}" for name, path in references.items())
    assert command("evaluate", model, scene, "--truth", truth, *words).startswith(
        evaluation.verdict
    )


def test_another_scene_gets_a_grade(from_arrays, adaptive_model):
    other = simulate_flight(120, 83, bands=40, seed=5)
    scene = hyperswath.open_scene(other.counts, dark=other.dark, white=other.white)
    truth = [(line, sample, CLASSES[k]) for line, sample, k in other.targets]
    evaluation = hyperswath.evaluate(from_arrays, scene, truth)
    assert evaluation.training_scene is False
    assert evaluation.verdict.startswith("Verdict: Good. Pixel Mode finds 6 of 6 targets")
    figures = evaluation.to_pandas().set_index(["detector", "class"])
    assert figures.loc["Pixel Mode"]["targets found"].to_dict() == dict.fromkeys(CLASSES, 3)
    wrong = hyperswath.evaluate(adaptive_model, scene, [*truth[::2], (2, 2, CLASSES[1])])
    assert f"does poorly on {CLASSES[1]} (finds 0 of 1" in wrong.verdict
    assert "does not record its training scenes" in repr(wrong)


@pytest.mark.parametrize(
    "given",
    [
        [(5, 6), (70, 8)],
        np.array([[5.2, 5.9], [70, 8]]),
        [np.array([5, 6]), np.array([70, 8])],
        [[(5, 6)], np.array([[70, 8], [5, 6]])],
        MASK,
        MASK.astype("u1"),
        pandas.DataFrame({"col": [6, 8], "row": [5, 70]}),
    ],
)
def test_each_form_gives_the_same_points(scene, given):
    assert read(given, [scene]) == [(5, 6, "target"), (70, 8, "target")]


def test_detections_serve_as_points(scene, result):
    wanted = [(found.line, found.sample, found.label) for found in result.detections]
    assert read(result.detections, [scene]) == wanted
    assert read(result.to_pandas(), [scene]) == wanted
    assert read(result.to_geopandas()[["class", "geometry"]].to_crs(32632), [scene]) == wanted


def test_classes_may_be_spread_over_several_sources(scene):
    given = [[(1, 1, "Red tarp"), (2, 2, "car")], {"red_tarp": (3, 3), "net": MASK}, (4, 4, "hut")]
    chosen = read(given, [scene], classes=["net", "red tarp"])
    assert chosen == [(5, 6, "net"), (70, 8, "net"), (1, 1, "Red tarp"), (3, 3, "Red tarp")]
    with pytest.raises(HyperswathError, match="no point of the class 'boat'"):
        read(given, [scene], classes=["net", "boat"])


def test_one_set_of_points_for_each_scene_goes_by_order(reflectance):
    scenes = with_unique_names(as_scenes([reflectance, reflectance], {}))
    points = as_points("points", [[(1, 1)], MASK], scenes)
    assert [point.scene for point in points] == ["array1", "array2", "array2"]
    with pytest.raises(HyperswathError, match="could be in any of array1, array2"):
        as_points("points", [(1, 1), (2, 2)], scenes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "`points` is empty"),
        ({"points": []}, "`points` is empty"),
        ({"points": np.empty((0, 2))}, "no points"),
        ({"points": "absent.csv"}, "absent.csv: No such file"),
        ({"points": [(1, 2), (3,)]}, r"point 1 must be \(line, sample\)"),
        ({"points": [(np.nan, 2)]}, "point 0 must be"),
        ({"points": [(500, 500)]}, "outside the scene"),
        ({"points": MASK.T}, "83 x 120 and fits no scene"),
        ({"points": np.nonzero(np.eye(9))}, "point 0 must be"),
        ({"points": pandas.DataFrame({"a": [1]})}, "^points: "),
        ({"points": MASK, "seed": -1}, "`seed` must be"),
        ({"points": MASK, "recipe": "best"}, "no recipe"),
    ],
)
def test_bad_input_is_named(reflectance, options, message):
    with pytest.raises(HyperswathError, match=message):
        hyperswath.train(reflectance, **options)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train flight.hdr --points absent.csv --points points.csv -o m.hsw", "absent.csv"),
        ("evaluate model.hsw flight.hdr --truth absent.csv --truth points.csv", "absent.csv"),
        ("info flight.hdr --dark white.hdr --dark dark.hdr", "--dark is given 2 times"),
        ("stim flight.hdr --weights a --weights b -o out", "--weights is given 2 times"),
    ],
)
def test_no_repeated_file_is_dropped(model_path, words, message):
    assert message in command(*words.split(), fails=True, cwd=model_path.parent)
