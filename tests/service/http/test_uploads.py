import base64
import csv
import io
import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from support.commands import hyperswath, read_scores
from support.service import NPY, changed, npy, refusal
from support.stream import until


@pytest.mark.parametrize("route", ["context", "stim"])
def test_every_form_of_answer_equals_the_command_line(
    alone, route, model_path, reflectance, tmp_path
):
    tile = reflectance[:61, :77].copy()
    tile[5, 6, 7] = np.nan
    tile[30, 40, 1::2] += 0.5  # for STIM to find
    np.save(scene := tmp_path / "tile.npy", tile)
    words = ["stim"] if route == "stim" else ["detect", model_path, "--mode", "context"]
    hyperswath(*words, scene, "-o", tmp_path / "out", "--false-alarm-rate", 1e-3)

    assert np.array_equal(
        alone.scores(route, tile), read_scores(tmp_path / "out", tile.shape), equal_nan=True
    )
    summary = alone.post(route, tile, false_alarm_rate=1e-3, picture=True).json()
    rows = list(csv.DictReader((tmp_path / "out/detections.csv").read_text().splitlines()))
    fields = "class", "line", "sample", "size"
    ours, theirs = (
        sorted([str(row[name]) for name in fields] for row in found)
        for found in (summary["detections"], rows)
    )
    assert ours == theirs != []
    assert (summary["found"], summary["pixels_invalid"]) == (len(rows), 1)
    picture = alone.post(route, tile, "image/png", false_alarm_rate=1e-3).content
    assert picture == base64.b64decode(summary["picture"])
    assert picture == (tmp_path / "out/quicklook.png").read_bytes()


@pytest.mark.parametrize("route", ["context", "stim"])
def test_the_way_that_a_tile_is_stored_or_sent_changes_nothing(alone, route, reflectance):
    tile = reflectance[:23, :31]
    expected, data = alone.scores(route, tile), npy(tile)
    in_pieces = (data[k : k + 1001] for k in range(0, len(data), 1001))
    for other in (np.asfortranarray(tile), tile.astype(">f8"), in_pieces):
        assert np.array_equal(alone.scores(route, other), expected)


@pytest.mark.parametrize("route", ["context", "stim"])
@pytest.mark.parametrize("value", [0, np.nan, np.inf, 0.2])
@pytest.mark.parametrize("side", [1, 9])
def test_flat_and_blank_tiles_have_an_answer(alone, route, value, side):
    tile = np.full((side, side, 40), value, "f4")
    summary = alone.post(route, tile, picture=True).raise_for_status().json()
    assert summary["pixels_invalid"] == (0 if value == 0.2 else side**2)


def header(shape, dtype="<f4"):
    described = {"shape": shape, "descr": dtype, "fortran_order": False}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), described)
    return file.getvalue()


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 422, "not a .npy file"),
        (b"PK\3\4" + bytes(200), 422, "not a .npy file"),
        (header((2, 2, 40)).replace(b"}", b"("), 422, "not a .npy file"),
        (header((2, 2, 40)) + bytes(639), 422, "640 bytes, and 639 follow"),
        (header((2, 2, 40)) + bytes(641), 422, "640 bytes, and 641 follow"),
        (header((-2, -2, 40)) + bytes(640), 422, "(lines, samples, bands)"),
        (header((2, 2, 40), "|O"), 422, "of object"),
        (header((10**6, 10**6, 40)), 413, "over the limit"),
        (header((2000, 2000, 1), "|u1"), 413, "over the limit"),
        (npy(np.ones((4, 40))), 422, "(lines, samples, bands)"),
        (npy(np.ones((0, 4, 40))), 422, "(lines, samples, bands)"),
        (npy(np.ones((4, 4, 40), complex)), 422, "real numbers"),
        (npy(np.ones((4, 4, 39))), 422, "takes 40 bands"),
        (npy(np.full((8, 8, 40), 3000, "u2")), 422, "level of the training data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tile_is_told_why(alone, body, status, words):
    answer = alone.post("context", body)
    assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text


def test_other_mistakes_name_their_cause(alone, reflectance):
    tile, post = reflectance[:4, :4], alone.client.post
    assert refusal(alone.post("stim", iter([npy(tile), b"more"]))) == (422, "bad_input")
    assert refusal(alone.post("stim", iter([npy(tile)[:-1]]))) == (422, "bad_input")
    assert refusal(alone.post("stim", tile, "text/csv")) == (406, "not_acceptable")
    assert refusal(alone.post("stim", tile, weights="weights.json")) == (422, "bad_input")
    assert refusal(alone.post("stim", {"line": 0, "lines": 1, "path": "x"})) == (422, "bad_input")
    assert refusal(alone.post("stim", {"line": 0, "lines": 1})) == (409, "no_stream")
    assert refusal(alone.post("stim", {"stream": "x" * 5000})) == (413, "too_large")
    assert refusal(post("/v1/stim", content=npy(tile))) == (415, "wrong_type")
    assert refusal(post("/v1/references", json={"which": "dark"})) == (409, "no_stream")


def test_overload_is_refused_while_health_checks_answer(alone, reflectance):
    tile = reflectance[:16, :16]
    opening = (
        f"POST /v1/stim HTTP/1.1\r\nHost: localhost\r\nContent-Type: {NPY}\r\n"
        f"Content-Length: {len(npy(tile))}\r\n\r\n"
    )
    with ExitStack() as stack:
        for _ in range(8):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", alone.port)))
            stalled.sendall(opening.encode() + npy(tile)[:-1])
        until(lambda: "scoring_requests 8.0" in alone.client.get("/metrics").text)
        answer = alone.post("context", tile)
        assert (*refusal(answer), answer.headers["Retry-After"]) == (503, "busy", "1")
        assert alone.get("/healthz") == {"ready": True, "state": "no stream"}
    until(lambda: alone.post("context", tile).status_code == 200)


def test_the_model_can_be_swapped_with_no_stream(alone, model, model_path, reflectance, tmp_path):
    other = changed(model, tmp_path / "other.hsw", classes=("a", "b"))
    assert alone.put_model(other.read_bytes()).json()["model"] != model.id
    assert alone.post("context", reflectance[:4, :4]).json()["classes"] == ["a", "b"]
    assert alone.put_model(model_path.read_bytes()).json()["model"] == model.id


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_every_thread_gives_way_to_the_runtime_and_torch_is_not_loaded(alone, reflectance):
    for route in ("context", "stim"):
        alone.scores(route, reflectance)
    process = Path(f"/proc/{alone.process.pid}")
    threads = [int(task.name) for task in (process / "task").iterdir()]
    assert {os.getpriority(os.PRIO_PROCESS, thread) for thread in threads} == {
        min(19, os.nice(0) + lower) for lower in (10, 15)
    }
    assert len(threads) <= 8
    assert "libtorch" not in (process / "maps").read_text()
