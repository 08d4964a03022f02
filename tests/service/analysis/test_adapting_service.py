"""The service with a model that adapts."""

import numpy as np
import pytest

from hyperswath import Detector, Flight
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.adaptation.blocks import block_lines
from hyperswath_runtime.adaptation.record import StateRecord
from hyperswath_service.buffer.states import Period, StateHistory
from hyperswath_service.refusal import Refusal
from support.adaptation import relit
from support.service import onboard
from support.stream import until

BLOCK = block_lines(83)


@pytest.fixture(scope="module")
def service(adaptive_model_path, survey):
    with onboard(adaptive_model_path, survey, buffer_mb=32) as service:
        yield service


def test_windows_and_the_second_look_use_the_state_of_their_lines(
    service, adaptive_model, long_flight
):
    counts = relit(long_flight, lines=slice(BLOCK, None))[: 4 * BLOCK]
    with service.camera(long_flight) as camera:
        for part in np.split(counts, 8):
            camera.send(part)
    service.holds(camera)
    detector = Detector(adaptive_model, Calibration(long_flight.dark, long_flight.white))
    scores, thresholds = Flight(detector, counts).score("context")
    assert (thresholds[2 * BLOCK - 1] != thresholds[2 * BLOCK]).all()
    for line in (20, 2 * BLOCK - 15):
        window = {"line": line, "lines": 30}
        np.testing.assert_allclose(service.scores("context", window), scores[line:][:30], atol=0.02)
        assert service.post("context", window).json()["thresholds"] == thresholds[line, 0].tolist()

    def judged():
        found = service.get("/v1/detections", limit=500)["detections"]
        return all(row["verdict"] != "pending" for row in found) and found

    found = until(judged)
    assert {row["verdict"] for row in found} <= {"confirmed", "rejected"}
    for row in (row for row in found if row["size"] == 1):
        at = row["line"], row["sample"], adaptive_model.classes.index(row["class"])
        assert row["context_score"] == pytest.approx(scores[at], abs=0.02)


def test_an_upload_is_adapted_to_as_a_scene(service, adaptive_model, reflectance):
    expected, _ = Flight(Detector(adaptive_model), dim := 0.4 * reflectance).score("context")
    np.testing.assert_allclose(service.scores("context", dim), expected, atol=1e-3)


def test_lines_whose_state_was_missed_are_refused():
    history, record = StateHistory(), StateRecord(0, "", 1e-4, [0], None, None, [])
    for period in (
        Period(0, record),
        Period(10, record),
        Period(20),
        Period(30, record),
        Period(40),
    ):
        history = history.with_newest(period, oldest_line=10)
    assert [lines for lines, _ in history.covering(range(12, 20))] == [range(12, 20)]
    for lines, cause in ((range(5, 12), "gap"), (range(15, 21), "gap"), (range(35, 41), "not_yet")):
        with pytest.raises(Refusal) as refused:
            history.covering(lines)
        assert refused.value.cause == cause
    assert len(history.with_newest(Period(40, record), 10).covering(range(35, 41))) == 2
