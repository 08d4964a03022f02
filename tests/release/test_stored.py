"""What a release has stored opens for ever, whole, and gives the same scores."""

import io
import json
import zipfile

import numpy as np
import pytest

from hyperswath import Detector, Flight
from hyperswath_core.model.model_file import load_model
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stim.fusion import load_fusion
from support.commands import COMMAND
from support.stored import ADAPTIVE, CHECKS, RELEASES, table

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def assert_holds(loaded, stored, archive=None):
    """Every value of the JSON, and every member that it names, is in the loaded object."""
    if isinstance(stored, dict) and set(stored) == {"member"}:
        data = archive.read(stored["member"])
        if isinstance(loaded, bytes):
            assert loaded == data
        else:
            np.testing.assert_array_equal(loaded, np.load(io.BytesIO(data)), strict=True)
    elif isinstance(stored, dict):
        for name, value in stored.items():
            part = loaded[name] if isinstance(loaded, dict) else getattr(loaded, name)
            assert_holds(part, value, archive)
    else:
        assert json.loads(json.dumps(loaded)) == stored


@each_release
@pytest.mark.parametrize("check", CHECKS)
def test_the_scores_are_the_same(release, check, tmp_path):
    check(COMMAND, release, tmp_path)


@each_release
def test_the_model_opens_whole(release):
    model = load_model(release / "model.hsw")
    with zipfile.ZipFile(release / "model.hsw") as archive:
        assert_holds(model, json.loads(archive.read("manifest.json"))["model"], archive)
    assert {row["model"] for row in table(release / "recording/detections.csv")} == {model.id}


@each_release
@pytest.mark.parametrize("name", ["weights.json", "paper-weights.json"])
def test_the_weights_open_whole(release, name):
    assert_holds(load_fusion(release / name), json.loads((release / name).read_text())["chosen"])


@each_release
def test_the_recording_opens_whole(release):
    folder = release / "recording"
    start, scene = json.loads((folder / "start.json").read_text()), open_scene(folder / "raw.hdr")
    assert scene.cube.transpose(0, 2, 1).tobytes() == (folder / "raw.img").read_bytes()
    for name in ("wavelength_nm", "fwhm_nm", "good"):
        assert getattr(scene.bands, name).tolist() == start[name]
    assert open_scene(folder / "scores.hdr").cube.tobytes() == (folder / "scores.img").read_bytes()


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_a_model_that_adapts_opens_whole_and_still_adapts(release):
    folder = ADAPTIVE.with_name(release)
    detector, scene = Detector.load(folder / "adaptive.hsw"), np.load(ADAPTIVE / "scene.npy")
    with zipfile.ZipFile(folder / "adaptive.hsw") as archive:
        assert_holds(detector.model, json.loads(archive.read("manifest.json"))["model"], archive)
    frozen = np.concatenate([detector.score(scene), detector.context(scene)], -1)
    np.testing.assert_allclose(frozen, np.load(folder / "frozen.npy"), rtol=1e-4, atol=1e-3)
    for mode in ("pixel", "context"):
        scores, thresholds = Flight(detector, 0.3 * scene).score(mode)
        assert (scores > thresholds)[tuple(np.load(ADAPTIVE / "targets.npy").T)].all()
