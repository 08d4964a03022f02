import io
import json
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from hyperswath import Detector
from hyperswath_bench.accuracy.second_look import count_outcomes
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.detections.record import Detection
from hyperswath_runtime.stim.fusion import DEFAULT
from hyperswath_runtime.stream.protocol import wire
from hyperswath_service.analysis.anomalies import AnomalyScorer
from hyperswath_service.analysis.detection_log import KEPT, MOST_PENDING, DetectionLog
from hyperswath_service.analysis.sweep import Sweep
from hyperswath_service.buffer.stream_buffer import StreamBuffer
from support.service import memory
from support.stream import until


def with_context_thresholds(model, shift):
    context = model.thresholds["context"]
    moved = replace(context, scores=context.scores + shift)
    return replace(model, thresholds=model.thresholds | {"context": moved})


def test_each_verdict_is_context_modes_and_its_evidence_is_kept(
    pair, flight, reflectance, model, model_path
):
    scores = Detector.load(model_path).context(reflectance)
    thresholds = model.thresholds["context"].at(1e-4)
    found = pair.fly(flight)
    for row in found:
        label = model.classes.index(row["class"])
        down, across = (slice(row[f"first_{x}"], row[f"last_{x}"] + 1) for x in ("line", "sample"))
        expected = scores[down, across, label].max()
        assert row["context_score"] == pytest.approx(expected, abs=2e-3)
        assert row["verdict"] == ("confirmed" if expected > thresholds[label] else "rejected")
    confirmed = {(row["line"], row["sample"]) for row in found if row["verdict"] == "confirmed"}
    assert confirmed >= set(map(tuple, flight.targets[:, :2].tolist()))

    pair.fly(replace(flight, counts=flight.counts[::-1]))
    path = "/v1/detections/{id}".format_map(row)
    values = pair.get(f"{path}/spectrum")["values"]
    np.testing.assert_allclose(values, reflectance[row["line"], row["sample"]], atol=1e-6)
    assert Image.open(io.BytesIO(pair.client.get(f"{path}/picture").content)).size == (25, 25)


def test_the_benchmark_counts_what_is_removed_and_lost(model, flight, reflectance, tmp_path):
    truth = np.zeros(reflectance.shape[:2], int)
    truth[tuple(flight.targets[:2, :2].T)] = 1, 2  # so that the others count as false alarms
    keeping, rejecting = (
        count_outcomes(
            with_context_thresholds(model, shift), Scene(tmp_path, reflectance), truth, 1e-4
        )
        for shift in (-1e4, 1e4)
    )
    assert (keeping["found"], keeping["lost"], keeping["removed"]) == (2, 0, 0)
    assert rejecting["lost"] == 2
    assert rejecting["removed"] == keeping["false alarms"] >= len(flight.targets) - 2


def test_pages_the_feed_and_the_metrics_agree(pair, flight):
    pair.fly(flight)
    paged, query = [], {}
    while query.get("before", True):
        page = pair.get("/v1/detections", limit=4, **query)
        paged, query = paged + page["detections"], {"before": page["next_before"]}
    assert [row["id"] for row in paged] == list(range(len(paged), 0, -1))
    confirmed = pair.get("/v1/detections", verdict="confirmed", limit=500)["detections"]
    assert confirmed == [row for row in paged if row["verdict"] == "confirmed"]

    with pair.client.stream("GET", "/v1/feed") as feed:
        lines = (line for line in feed.iter_lines() if line.startswith(("id", "data")))
        fields = [line.partition(": ") for line in islice(lines, 2 * len(paged))]
    ids, data = ([value for name, _, value in fields if name == key] for key in ("id", "data"))
    assert sorted(map(json.loads, data), key=lambda row: -row["id"]) == paged
    with pair.client.stream("GET", "/v1/feed", headers={"Last-Event-ID": ids[-1]}) as feed:
        pair.fly(flight)
        first = next(line for line in feed.iter_lines() if line.startswith("data"))
    assert json.loads(first[5:])["id"] > len(paged)

    def figures():
        families = text_string_to_metric_families(pair.client.get("/metrics").text)
        return {s.name.removeprefix("hyperswath_"): s.value for f in families for s in f.samples}

    total = len(
        pair.get("/v1/detections", verdict=["confirmed", "rejected", "skipped"], limit=500)[
            "detections"
        ]
    )
    until(lambda: figures()["runtime_detections_total"] == total)
    assert figures()["service_lines_buffered_total"] == figures()["runtime_lines_scored_total"]


def test_too_many_feeds_are_refused_until_one_is_closed(alone):
    def open_feed(stack):
        return stack.enter_context(alone.client.stream("GET", "/v1/feed")).status_code

    with ExitStack() as stack:
        assert [open_feed(stack) for _ in range(33)] == [200] * 32 + [503]
    with ExitStack() as stack:
        until(lambda: open_feed(stack) == 200)


def test_a_flood_of_detections_is_skipped_and_counted():
    log, buffer = (
        DetectionLog(),
        StreamBuffer(wire.Start("s", 4, 4, "<u2", "bil"), 1, memory(1000), 1),
    )
    log.add_detections(buffer, [Detection("a", k, 0, 1, 9.0, k, k, 0, 0) for k in range(5000)])
    assert log.verdicts["skipped"] == 5000 - MOST_PENDING
    assert len(log.newest_first()) == KEPT
    assert log.take_pending().found.line == 5000 - MOST_PENDING


def test_the_sweep_finds_what_the_model_was_not_trained_on(pair, flight):
    counts = flight.counts.copy()
    counts[70, 40, 1::2] += 1000
    pair.fly(replace(flight, counts=counts))
    swept = pair.client.put("/v1/sweep", json={"on": True}).json()["counts"]["lines_swept"]
    until(lambda: pair.get("/v1/status")["counts"]["lines_swept"] == swept + len(counts))
    pair.client.put("/v1/sweep", json={"on": False})
    found = pair.get("/v1/detections", verdict="anomaly")["detections"]
    places = {(row["line"], row["sample"]) for row in found if row["has_picture"]}
    assert (70, 40) in places
    assert not places & set(map(tuple, flight.targets[:, :2].tolist()))


def test_a_sweep_that_is_behind_skips_and_counts():
    buffer = StreamBuffer(wire.Start("s", 256, 4, "<f4", "bip"), 1, memory(1 << 24), 1)
    buffer.add_lines(0, np.random.default_rng(0).random((2000, 256, 4), "f4"))
    sweep = Sweep(AnomalyScorer(DEFAULT, 1), DetectionLog(), on=True)
    assert sweep.step(buffer)
    assert not sweep.step(buffer)
    buffer.end = 2000
    assert sweep.step(buffer)
    assert sweep.counts["lines_swept"] + sweep.counts["lines_not_swept"] == 2000
    assert sweep.counts["lines_not_swept"] > 1500
