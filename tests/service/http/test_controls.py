from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest

from hyperswath_runtime.stream.client import control
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.http.routes.controls import input_endpoint
from support.service import array, changed, onboard, refusal, serving
from support.stream import until

WINDOW = {"line": 20, "lines": 5}


def runtime_status(service):
    return control.command(service.runtime.input, wire.Status())


def test_the_false_alarm_rate_reaches_the_runtime_and_context_mode(pair, model, reflectance):
    for rate in (1e-6, 1e-4):
        pair.client.put("/v1/false-alarm-rate", json={"false_alarm_rate": rate}).raise_for_status()
        assert runtime_status(pair)["false_alarm_rate"] == rate
        thresholds = pair.post("context", reflectance[:4, :4]).json()["thresholds"]
        assert thresholds == model.thresholds["context"].at(rate).tolist()


def test_a_swap_behind_the_services_back_is_never_silent(pair, flight, model, model_path, tmp_path):
    context = model.thresholds["context"]
    strict = model.thresholds | {"context": replace(context, scores=context.scores + 1e4)}
    other = changed(model, tmp_path / "m.hsw", classes=("a", "b"), thresholds=strict).read_bytes()
    id = control.command(pair.runtime.input, wire.Model(), other)["model"]
    assert {row["verdict"] for row in pair.fly(flight)} == {"skipped"}
    assert refusal(pair.post("context", WINDOW)) == (409, "model_differs")
    assert id in pair.get("/v1/status")["warnings"][0]
    assert pair.post("stim", WINDOW).status_code == 200

    assert pair.put_model(other).json()["warnings"] == []
    assert {row["verdict"] for row in pair.fly(flight)} == {"rejected"}
    assert pair.post("context", WINDOW).headers["Hyperswath-Model"] == id

    assert pair.put_model(model_path.read_bytes()).json()["model"] == model.id
    assert runtime_status(pair)["model"] == pair.get("/v1/model")["id"] == model.id


def test_a_bad_model_changes_neither(pair, model, tmp_path):
    graph = onnx.load_from_string(model.teacher.graph)
    graph.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    for content, words in (
        (b"nonsense", "cannot run"),
        (graph.SerializeToString(), "refers to other files"),
    ):
        path = changed(model, tmp_path / "m.hsw", teacher=replace(model.teacher, graph=content))
        assert words in pair.put_model(path.read_bytes()).json()["detail"]
    assert "not a Hyperswath model" in pair.put_model(b"nonsense").json()["detail"]
    assert runtime_status(pair)["model"] == pair.get("/v1/model")["id"] == model.id


def test_lines_keep_their_references_and_the_stream_outlives_the_service(
    model_path, survey, flight, reflectance
):
    with onboard(model_path, survey) as pair, pair.camera(flight) as camera:
        camera.send(flight.counts)
        pair.holds(camera)
        white = (flight.dark + 0.8 * (flight.white - flight.dark)).round().astype("<u2")
        with ThreadPoolExecutor() as pool:
            command = {"which": "white", "lines": 3}
            taken = pool.submit(pair.client.post, "/v1/references", json=command)
            until(lambda: camera.send(white[None]) or taken.done())
        taken.result().raise_for_status()
        second = camera.line
        camera.send(flight.counts)
        assert {gap["reason"] for gap in pair.holds(camera)["gaps"]} == {"reference"}
        for line, gain in ((0, 1), (second, 1 / 0.8)):
            values = array(pair.client.get("/v1/tile", params={"line": line, "lines": 120}))
            np.testing.assert_allclose(values, gain * reflectance, rtol=2e-3, atol=1e-5)
        assert refusal(pair.post("stim", {"line": 100, "lines": second - 80})) == (409, "gap")

        pair.process.kill()
        pair.process.wait()
        camera.send(flight.counts)
        with serving(model_path, "--stream", pair.runtime.output) as late:
            late.status(stream_number=1)
            third = camera.line
            camera.send(flight.counts)
            late.holds(camera)
            values = late.get("/v1/spectrum", line=third, sample=4)["values"]
            np.testing.assert_allclose(values, reflectance[0, 4] / 0.8, rtol=2e-3)
            assert refusal(late.post("stim", WINDOW)) == (410, "left_buffer")
        assert camera.close()["lines_scored"] == camera.line - 3


@pytest.mark.parametrize(
    ("named", "stream", "reached"),
    [
        ("ipc:///run/in", "ipc:///run/out", "ipc:///run/in"),
        ("tcp://*:5555", "tcp://runtime:5556", "tcp://runtime:5555"),
        ("tcp://0.0.0.0:5555", "ipc:///run/out", "tcp://127.0.0.1:5555"),
    ],
)
def test_commands_go_where_the_runtime_can_be_reached(named, stream, reached):
    assert input_endpoint({"input": named}, stream) == reached
