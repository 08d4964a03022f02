"""The main job, through the command line alone."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from hyperswath_train.evaluation.metrics import nauc
from support.commands import ROOT, SHARED, hyperswath, needs_shared, read_scores
from support.manual import blocks
from support.stream import running, summary


@needs_shared
@pytest.mark.slow
def test_a_real_scene_from_points_to_a_stream(tmp_path):
    tool = [sys.executable, SHARED / "tools/accuracy.py", "--only", "abu-urban-1.0"]
    subprocess.run([*tool, "--write", tmp_path], check=True)
    task = tmp_path / "abu-urban-1.0"
    printed = hyperswath("train", "train.hdr", "--points", "points.csv", "-o", "m.hsw", cwd=task)
    assert "In doubt: 0 of 4" in printed
    with Image.open(task / "m.hsw.png") as picture:
        assert picture.width > 500
    hyperswath("export", "m.hsw", "--onnx", "m.onnx", cwd=task)
    words = "detect", "m.hsw", "test.hdr", "-o", "file"
    assert "extrapolated" in hyperswath(*words, "--frozen", cwd=task)
    assert "extrapolated" not in hyperswath(*words, cwd=task)
    with running(task / "m.hsw", "--lossless", "--once", "-o", task / "live") as runtime:
        hyperswath("replay", task / "test.hdr", "--to", runtime.input)
        runtime.wait()
    truth = np.load(task / "truth.npy")
    scores = read_scores(task / "live", truth.shape)[..., 0]
    np.testing.assert_array_equal(scores, read_scores(task / "file", truth.shape)[..., 0])
    assert summary(task / "live")["lines_scored"] == len(truth)
    best = np.array([scores[truth == k].max() for k in np.unique(truth[truth > 0])])
    assert nauc(best, scores[truth == 0]) > 0.9


def test_the_demo_finds_its_targets(tmp_path):
    printed = hyperswath("demo", cwd=tmp_path)
    found, of = map(int, re.search(r"Targets found: (\d+) of (\d+)", printed).groups())
    assert found >= 0.9 * of > 50
    assert int(re.search(r"False alarms: +(\d+)", printed)[1]) < 200
    with Image.open(tmp_path / "demo/results/quicklook.png") as picture:
        assert picture.height > 500


def test_bench_names_the_hardware_and_times_every_peer(tmp_path):
    hyperswath("bench", "--bands", 9, "--runs", 2, "--json", tmp_path / "bench.json")
    report = json.loads((tmp_path / "bench.json").read_text())
    assert "cores" in report["hardware"]["processor"]
    paths = {row["path"] for row in report["tables"][0]["rows"]}
    assert paths >= {
        "ours, BIL",
        "Table 2's student on our kernel",
        "multiply-adds alone",
        "student, NumPy + ONNX Runtime",
        "student, NumPy + OpenVINO",
        "student, NumPy + torch",
        "NumPy + Spectral Python's matched filter",
        "NumPy + Spectral Python's ACE",
    }


def test_the_onboard_side_needs_no_torch(model_path, reflectance, tmp_path):
    np.save(tmp_path / "scene.npy", reflectance)
    program = "import sys; sys.modules['torch'] = None; from hyperswath.cli import main; main()"
    without = [sys.executable, "-c", program]
    subprocess.run(
        [*without, "detect", model_path, "scene.npy", "--mode", "context", "-o", "out"],
        cwd=tmp_path,
        check=True,
    )
    (tmp_path / "points.csv").write_text("line,sample\n9,9\n")
    words = [*without, "train", "scene.npy", "--points", "points.csv", "-o", "m.hsw"]
    assert (
        "pip install '.[train]'"
        in subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stderr
    )


def test_the_python_page_runs(model_path, reflectance, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("reflectance.npy", reflectance)
    shutil.copy(model_path, "model.hsw")
    page = ROOT / "docs/python.md"
    (block,) = (text for _, text in blocks(page) if "detector.context(" in text)
    exec(block, names := {})
    assert names["better"].shape == names["flagged"].shape == (120, 83, 2)
    np.testing.assert_allclose(names["one"], names["scores"][0, 0], atol=1e-4)
