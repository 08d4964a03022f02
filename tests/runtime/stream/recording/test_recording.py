import csv
import errno
import json
import os
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from hyperswath_core.model.model_file import save_model
from hyperswath_core.scenes import envi_header
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stream.client.control import command
from hyperswath_runtime.stream.engine.options import RunOptions
from hyperswath_runtime.stream.engine.runtime import Runtime
from hyperswath_runtime.stream.engine.setup import ScoringSetup
from hyperswath_runtime.stream.protocol import wire
from hyperswath_runtime.stream.protocol.transport import Transport
from hyperswath_runtime.stream.recording import write_queue
from support.commands import hyperswath, read_scores
from support.stream import collect, running, summary, until


def test_a_recording_with_a_gap_gives_the_same_scores_again(
    run, camera, flight, scores, model_path, tmp_path
):
    runtime = run("--once", "-o", tmp_path)
    sender = camera(runtime.input, wavelength_nm=flight.wavelength_nm)
    sender.send(flight.counts[:50], nav=[(48, 11, 100, 90)] * 49 + [(np.nan, 0, 0, 0)])
    sender.line = 60
    sender.send(flight.counts[60:110])
    sender.line = 120
    sender.close()
    runtime.wait()
    wanted = scores.copy()
    wanted[50:60] = wanted[110:] = np.nan
    np.testing.assert_array_equal(read_scores(tmp_path, (120, 83)), wanted)
    assert (tmp_path / "gaps.csv").read_text().splitlines()[1:] == [
        "50,10,not received",
        "110,10,not received",
    ]
    rows = list(csv.DictReader((tmp_path / "lines.csv").read_text().splitlines()))
    assert [(row["line"], row["height_m"]) for row in rows[48:51]] == [
        ("48", "100.0"),
        ("49", ""),
        ("60", ""),
    ]
    references = ("--dark", tmp_path / "dark.hdr", "--white", tmp_path / "white.hdr")
    hyperswath("detect", model_path, tmp_path / "raw.hdr", "-o", tmp_path / "again", *references)
    np.testing.assert_array_equal(read_scores(tmp_path / "again", (120, 83)), wanted)


def test_a_recording_carries_its_saturation_level(run, camera, flight, model_path, tmp_path):
    level = int(np.quantile(flight.counts.max(2), 0.9))
    runtime = run("--once", "--saturation", level, "-o", tmp_path)
    with camera(runtime.input) as sender:
        sender.send(flight.counts)
    runtime.wait()
    live = read_scores(tmp_path, (120, 83))
    np.testing.assert_array_equal(np.isnan(live[..., 0]), flight.counts.max(2) >= level)
    references = ("--dark", tmp_path / "dark.hdr", "--white", tmp_path / "white.hdr")
    hyperswath("detect", model_path, tmp_path / "raw.hdr", "-o", tmp_path / "again", *references)
    np.testing.assert_array_equal(read_scores(tmp_path / "again", (120, 83)), live)
    assert open_scene(tmp_path / "raw.hdr", saturation=5000).calibration.saturation == 5000


def test_the_geojson_is_whole_in_flight_and_agrees_with_the_csv(run, camera, flight, tmp_path):
    runtime = run("--once", "--lossless", "--false-alarm-rate", 0.01, "-o", tmp_path)
    sender = camera(runtime.input, fov_deg=30)
    for line in range(240):
        fix = (48 + line * 1e-5, 11, 100, 3) if line % 3 else None
        sender.send(flight.counts[line % 120, None], nav=[fix])
    until(lambda: summary(tmp_path).get("lines_scored") == 240)
    runtime.process.kill()
    runtime.process.wait()
    features = json.loads((tmp_path / "detections.geojson").read_text())["features"]
    rows = list(csv.DictReader((tmp_path / "detections.csv").read_text().splitlines()))
    assert {feature["geometry"] is None for feature in features} == {False, True}
    for feature, row in zip(features, rows, strict=True):
        place = feature["geometry"]["coordinates"] if feature["geometry"] else ("", "")
        fields = feature["properties"] | {"longitude": place[0], "latitude": place[1]}
        assert {name: str(value) for name, value in fields.items()} == row
        assert (feature["type"], bool(place[0])) == ("Feature", bool(fields["line"] % 3))


@pytest.fixture
def recording_here(stack, model, flight, tmp_path):
    """A live runtime on a thread of this process, so that a test can stand in for the disk."""
    setup = ScoringSetup(model, 1e-4, flight.dark, flight.white)
    options = RunOptions(f"ipc://{stack.enter_context(TemporaryDirectory())}/in", None, once=True)
    transport, pool = stack.enter_context(Transport()), stack.enter_context(ThreadPoolExecutor(1))
    runtime = Runtime(setup, replace(options, folder=tmp_path), transport)
    stack.callback(runtime.stop)
    return options.input, pool.submit(runtime.run)


def name_of(descriptor):
    return Path(f"/proc/self/fd/{descriptor}").readlink().name


def test_files_are_synced_in_flight_and_a_slow_sync_holds_up_no_line(
    recording_here, camera, flight, tmp_path, monkeypatch
):
    (endpoint, ending), synced, disk = recording_here, {}, threading.Event()

    def fsync(descriptor):
        name, size = name_of(descriptor), os.fstat(descriptor).st_size
        if name == "raw.img":
            synced["waiting"] = size
            disk.wait(30)
        synced[name] = size

    monkeypatch.setattr(os, "fsync", fsync)
    sender = camera(endpoint)
    sender.send(flight.counts)
    until(lambda: synced.get("waiting"))
    sender.send(flight.counts)
    assert sender.close()["lines_scored"] == 240
    until(lambda: (tmp_path / "raw.img").stat().st_size == 2 * flight.counts.nbytes, 10)
    assert "recording = open" in (tmp_path / "raw.hdr").read_text()
    assert "raw.img" not in synced
    disk.set()
    assert ending.result(60)["problems"] == []
    assert "recording = closed" in (tmp_path / "raw.hdr").read_text()
    for path in tmp_path.iterdir():  # a header or the summary is synced under a scratch name
        sizes = [size for name, size in synced.items() if name.endswith(path.name)]
        assert path.stat().st_size in sizes, path.name
    assert tmp_path.name in synced


def test_a_sync_that_fails_stops_the_recording_loudly(recording_here, camera, flight, monkeypatch):
    def fsync(descriptor):
        if name_of(descriptor) == "raw.img":
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fsync)
    (endpoint, ending), problem = recording_here, "Recording has stopped: Input/output error."
    with camera(endpoint) as sender:
        sender.send(flight.counts)
        until(lambda: command(endpoint, wire.Status())["warnings"] == [problem])
    assert ending.result(60)["problems"] == [problem]


def test_nothing_earlier_is_overwritten(run, camera, flight, tmp_path):
    for lines in (3, 4):
        before = {path: path.read_bytes() for path in tmp_path.glob("*")}
        runtime = run("--once", "-o", tmp_path)
        with camera(runtime.input) as sender:
            sender.send(flight.counts[:lines])
        runtime.wait()
        assert all(path.read_bytes() == data for path, data in before.items())
    assert [summary(folder)["lines_scored"] for folder in (tmp_path, tmp_path / "run-0002")] == [
        3,
        4,
    ]


def test_whole_lines_open_after_kill_9(run, camera, flight, scores, tmp_path):
    runtime = run("--once", "-o", tmp_path)
    sender = camera(runtime.input)
    for part in np.split(flight.counts, 40):
        sender.send(part)
    until(
        lambda: (
            (tmp_path / "scores.hdr").exists()
            and (tmp_path / "scores.img").stat().st_size == scores.nbytes
        )
    )
    runtime.process.kill()
    runtime.process.wait()
    with (tmp_path / "raw.img").open("ab") as file:
        file.write(b"half a line")
    np.testing.assert_array_equal(open_scene(tmp_path / "raw.hdr").cube, flight.counts)
    np.testing.assert_array_equal(open_scene(tmp_path / "scores.hdr").cube, scores)


def test_sigterm_scores_what_has_arrived(run, camera, flight, scores, tmp_path):
    runtime = run("--once", "-o", tmp_path)
    sender = camera(runtime.input)
    sender.send(flight.counts)
    sender.wait_until_ready()
    runtime.stop()
    assert summary(tmp_path)["streams"][0]["reason"] == "was stopped"
    np.testing.assert_array_equal(read_scores(tmp_path, (120, 83)), scores)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_stops_the_recording_loudly_and_not_the_scoring(
    run, listen, camera, flight, tmp_path
):
    runtime = run("--once", "-o", tmp_path)
    resource.prlimit(runtime.process.pid, resource.RLIMIT_FSIZE, (300_000, 300_000))
    subscriber, sender = listen(runtime), camera(runtime.input)
    for part in np.split(flight.counts, 12):
        sender.send(part)
    warnings = until(lambda: collect(subscriber, "status")[-1].header["warnings"])
    assert warnings == ["Recording has stopped: File too large."]
    sender.send(flight.counts)
    assert sender.close()["lines_scored"] == 240
    assert "Error: Recording has stopped" in runtime.wait(1)
    np.testing.assert_array_equal(open_scene(tmp_path / "raw.hdr").cube, flight.counts[:40])


@pytest.mark.parametrize("patient", [False, True])
def test_a_stuck_disk_stops_the_writing_with_bounded_memory(patient, monkeypatch):
    monkeypatch.setattr(write_queue, "STALL_S", 0.2)
    disk, written, worker = threading.Event(), [], write_queue.WriteQueue(patient)
    for _ in range(100):
        worker.submit(lambda: written.append(disk.wait()), write_queue.MAX_BYTES // 10)
    assert "Recording has stopped" in worker.problem
    disk.set()
    until(lambda: worker.flush() or len(written) >= 9)
    assert len(written) == 9


def test_a_class_name_stays_text_in_the_csv(camera, flight, model, references, tmp_path):
    save_model(replace(model, classes=("=1+1", 'a,"b"')), tmp_path / "m.hsw")
    with running(tmp_path / "m.hsw", *references, "--once", "-o", tmp_path) as runtime:
        with camera(runtime.input) as sender:
            sender.send(flight.counts)
        runtime.wait()
    rows = csv.DictReader((tmp_path / "detections.csv").read_text().splitlines())
    assert {row["class"] for row in rows} == {"'=1+1", 'a,"b"'}


@pytest.mark.parametrize("units", ["", "Nanometers", "Micrometers", "m", "Wavenumber"])
@pytest.mark.parametrize("odd", [1e308, -1e308, 5e-324, 0, np.inf, np.nan])
def test_no_band_centre_or_width_makes_a_header_warn_or_give_nonsense(odd, units):
    usual = {"wavelength": "0.5, 0.6, 0.7", "fwhm": "0.1, 0.1, 0.1", "wavelength units": units}
    for key in ("wavelength", "fwhm"):
        for values in (f"0.5, {odd}, 0.7", f"{odd}, {odd}, {odd}"):
            found = envi_header.bands(usual | {key: values}, 3)
            for known in (found.wavelength_nm, found.fwhm_nm):
                assert known is None or (np.abs(known) < 1e7).all()
