import csv
import resource
import threading
from dataclasses import replace

import numpy as np
import pytest

from helpers import hyperswath, read_scores
from hyperswath_core.model_file import save_model
from hyperswath_core.open_scene import open_scene
from hyperswath_runtime.stream import recorder
from stream_helpers import collect, running, summary, until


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
def test_a_stuck_disk_stops_the_recorder_with_bounded_memory(patient, monkeypatch):
    monkeypatch.setattr(recorder, "STALL_S", 0.2)
    disk, written, worker = threading.Event(), [], recorder.Recorder(patient)
    for _ in range(100):
        worker.submit(lambda: written.append(disk.wait()), recorder.MAX_BYTES // 10)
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
