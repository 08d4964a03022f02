"""The files that a run leaves."""

import csv
import json

import numpy as np
import pytest
from PIL import Image, ImageColor
from rasterio import Affine
from rasterio.warp import transform

from hyperswath_core.files import atomic_files
from hyperswath_core.geo.gdal import gdal
from hyperswath_core.scenes.opening import open_scene
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.archive.steps import OLD_RESULT_FILES
from hyperswath_runtime.detections.quicklook import RING_COLOURS
from hyperswath_runtime.detections.results import write_results

SCORES = np.zeros((6, 7, 2), "f4")
SCORES[4, 1:3, 0], SCORES[5, 6, 1] = (3, 5), 2


def run(folder, grid=None, scores=SCORES, classes=("=1+1", "grün, {2}")):
    scene, strips = Scene(folder, np.ones((6, 7, 3)), grid=grid), [(0, scores, np.ones(2))]
    with atomic_files(folder, OLD_RESULT_FILES) as scratch:
        write_results(scratch, scene, np.arange(3), classes, strips)
    with (folder / "detections.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("crs", "where"),
    [
        ("EPSG:32612", (2.4, 1.8, 7e5, 1.8, -2.4, 4e6)),
        ("EPSG:32733", (2, 0, 5e5, 0, -3, 6e6)),
        ("EPSG:27700", (1, 0, 4e5, 0, -1, 3e5)),
        ("EPSG:2263", (3, 0, 1e6, 0, -3, 2e5)),
        ("EPSG:4326", (1e-5, 0, -71, 0, -1e-5, -33)),
    ],
)
def test_results_lie_where_the_scene_does(tmp_path, crs, where):
    layout = {"crs": crs, "transform": Affine(*where), "dtype": "uint8"}
    with gdal() as rasterio:
        with rasterio.open(tmp_path / "x.tif", "w", "GTiff", 7, 6, 2, **layout) as file:
            file.write(np.ones((2, 6, 7), "u1"))
            place = np.ravel(transform(crs, "EPSG:4326", *file.xy([4], [2])))
        best, _ = run(tmp_path, open_scene(tmp_path / "x.tif").grid)
        with rasterio.open(tmp_path / "scores.img") as scores:
            np.testing.assert_array_equal(scores.read(), SCORES.transpose(2, 0, 1))
            read = np.ravel(transform(scores.crs, "EPSG:4326", *scores.xy([4], [2])))
    feature = json.loads((tmp_path / "detections.geojson").read_text())["features"][0]
    listed = [float(best["longitude"]), float(best["latitude"])]
    np.testing.assert_allclose(
        [read, listed, feature["geometry"]["coordinates"]], [place] * 3, 0, 1e-7
    )
    assert [best[name] for name in ("class", "line", "sample", "size")] == ["'=1+1", "4", "2", "2"]
    assert feature["properties"]["class"] == "=1+1"


def test_a_pixel_with_no_location_has_no_geometry(tmp_path):
    places = np.dstack(np.meshgrid(np.linspace(10, 11, 7), np.linspace(50, 51, 6)))
    places[4, 2] = -9999
    np.save(tmp_path / "loc.npy", places)
    np.save(tmp_path / "x.npy", SCORES)
    grid = open_scene(tmp_path / "x.npy", locations=tmp_path / "loc.npy").grid
    assert [row["latitude"] for row in run(tmp_path, grid)] == ["", "51.0"]
    features = json.loads((tmp_path / "detections.geojson").read_text())["features"]
    assert [f["geometry"] for f in features] == [None, {"type": "Point", "coordinates": [11, 51]}]
    assert run(tmp_path, grid, 0 * SCORES) == []
    assert json.loads((tmp_path / "detections.geojson").read_text())["features"] == []
    run(tmp_path)
    assert not (tmp_path / "detections.geojson").exists()


def test_a_run_that_fails_leaves_the_last_result_whole(tmp_path):
    run(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    # A class name that cannot be encoded fails last of all, after the scores are written.
    with pytest.raises(UnicodeError):
        run(tmp_path, None, SCORES + 0.5, ["a", "\udc80"])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("shape", [(300, 300), (2100, 300), (1100, 3100)])
def test_a_detection_of_any_size_is_ringed(tmp_path, shape):
    scores = np.zeros((*shape, 1), "f4")
    for height, width in np.ndindex(16, 16):
        scores[18 * height :][: height + 1, 18 * width : 19 * width + 1] = 2
    scene = Scene(tmp_path, np.broadcast_to(np.ones(3), (*shape, 3)))
    strips = [(0, scores, np.ones(1))]
    assert len(write_results(tmp_path, scene, np.arange(3), ["a"], strips)) == 256
    with Image.open(tmp_path / "quicklook.png") as picture:
        assert ImageColor.getrgb(RING_COLOURS[0]) in {ink for _, ink in picture.getcolors()}
