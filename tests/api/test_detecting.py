"""`detect` and `stim` in Python, beside their commands, and the forms that a result takes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas
import pytest

import hyperswath
from hyperswath import HyperswathError
from support.commands import hyperswath as command
from support.commands import read_scores

MARKUP = "<script>&"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("mode", ["pixel", "context"])
def test_detect_gives_the_commands_files(adaptive_model_path, long_flight, tmp_path, mode):
    long_flight.write(path := tmp_path / "long.hdr")
    options = {"dark": tmp_path / "dark.hdr", "white": tmp_path / "white.hdr", "mode": mode}
    words = (f"--{name}={value}" for name, value in options.items())
    command("detect", adaptive_model_path, path, "-o", tmp_path / "command", *words)
    result = hyperswath.detect(adaptive_model_path, path, threads=2, **options)
    result.save(tmp_path / "python")
    assert contents(tmp_path / "python") == contents(tmp_path / "command")
    scores = read_scores(tmp_path / "command", long_flight.counts.shape)
    np.testing.assert_array_equal(result.scores, scores)
    listed = pandas.read_csv(tmp_path / "command/detections.csv")
    pandas.testing.assert_frame_equal(result.to_pandas(), listed, rtol=1e-12, atol=0)
    assert len(result) == len(result.detections) == len(listed) > 100
    assert (result.scores > result.thresholds).sum() == listed["size"].sum()


def test_stim_gives_the_commands_files(reflectance, tmp_path):
    np.save(scene := tmp_path / "scene.npy", reflectance)
    np.save(usual := tmp_path / "usual.npy", reflectance[:60])
    words = "--weights", "0.5,0.4,0.1", "--background", usual, "--descriptors"
    command("stim", scene, "-o", tmp_path / "command", *words)
    result = hyperswath.stim(
        reflectance, weights=(0.5, 0.4, 0.1), background=reflectance[:60], descriptors=True
    )
    result.save(tmp_path / "python")
    assert contents(tmp_path / "python") == contents(tmp_path / "command")
    hyperswath.stim(reflectance).save(tmp_path / "python")
    assert not list(tmp_path.glob("python/descriptors*"))


def test_arrays_stand_for_files(adaptive_model, flight, scene, result):
    lon, lat = scene.grid.lon_lat(*np.indices(flight.counts.shape[:2]).reshape(2, -1))
    from_arrays = hyperswath.detect(
        adaptive_model,
        flight.counts,
        dark=flight.dark,
        white=np.stack([flight.white] * 2),
        wavelengths=scene.bands.wavelength_nm / 1000,
        locations=np.column_stack([lon, lat]).reshape(120, 83, 2),
    )
    np.testing.assert_array_equal(from_arrays.scores, result.scores)
    pandas.testing.assert_frame_equal(from_arrays.to_pandas(), result.to_pandas(), rtol=1e-9)


def test_detections_go_on_a_map(result, adaptive_model, reflectance):
    table, strongest = result.to_geopandas().to_crs(32632), result.detections[0]
    assert table.geometry.x[0] == pytest.approx(650000.5 + strongest.sample, abs=0.01)
    assert table.geometry.y[0] == pytest.approx(5329999.5 - strongest.line, abs=0.01)
    assert list(result.detections[:0].to_geopandas()) == list(table)
    lost = result.detections.with_values(longitude=np.nan, latitude=np.nan)
    assert lost.to_geopandas().geometry.isna().all()
    with pytest.raises(HyperswathError, match="no map"):
        hyperswath.detect(adaptive_model, reflectance).to_geopandas()


def test_a_notebook_shows_names_as_text(model, scene, flight, tmp_path):
    picks = [pick | {"label": MARKUP} for pick in model.picks]
    named = hyperswath.Model.of(replace(model, classes=(MARKUP, "b"), picks=picks))
    result = hyperswath.detect(named, scene := replace(scene, path=tmp_path / MARKUP))
    evaluation = hyperswath.evaluate(named, scene, {MARKUP: flight.targets[:1, :2]})
    for shown in (scene, named, result, result.detections, evaluation):
        html = shown._repr_html_()
        assert "&lt;script&gt;&amp;" in html
        assert "<script" not in html
        assert ("data:image/png" in html) == (shown is scene or shown is result)
        assert len(repr(shown)) < 500
    assert "0 detections" in result.detections[:0]._repr_html_()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "absent.hsw"}, "absent.hsw: No such file"),
        ({"model": 3}, "a model or its path"),
        ({"scene": "absent.hdr"}, "no file absent.hdr"),
        ({"scene": "."}, "is a folder"),
        ({"scene": None}, "path or an array"),
        ({"scene": np.ones((9, 40))}, r"not \(lines, samples, bands\)"),
        ({"scene": np.ones((9, 9, 7))}, "takes 40 bands"),
        ({"mode": "fast"}, "'pixel' or 'context'"),
        ({"false_alarm_rate": "low"}, "must be a number"),
        ({"threads": 0}, "from 1 up"),
        ({"froozen": True}, "no argument `froozen`"),
        ({"white": np.ones((83, 40))}, "needs a dark"),
        ({"dark": np.ones((40, 83))}, "40 samples of 83 bands"),
        ({"wavelengths": [500, 600]}, "each of the 40 bands"),
        ({"wavelengths": np.arange(1, 41)}, "not band numbers"),
    ],
)
def test_bad_input_is_named(model, reflectance, change, message):
    with pytest.raises(HyperswathError, match=message):
        hyperswath.detect(**{"model": model, "scene": reflectance} | change)


def test_options_for_a_scene_that_is_open_are_not_dropped(model, scene):
    with pytest.raises(HyperswathError, match="give `scale` to open_scene"):
        hyperswath.detect(model, scene, scale=2)


def test_the_import_is_lazy_and_only_training_needs_torch(model_path, reflectance, tmp_path):
    np.save(scene := tmp_path / "scene.npy", reflectance)
    program = """
import sys, hyperswath
assert "numpy" not in sys.modules
sys.modules.update(torch=None, pandas=None)
result = hyperswath.detect(*sys.argv[1:])
for needs_extra in (result.to_pandas, lambda: hyperswath.train(sys.argv[2], [(9, 9)])):
    try:
        needs_extra()
    except hyperswath.HyperswathError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, model_path, scene], text=True)
    assert "'.[pandas]'" in printed
    assert "'.[train]'" in printed
