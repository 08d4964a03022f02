"""Many scenes on a Dask cluster of separate processes."""

import shutil
import socket
import sys

import numpy as np
import psutil
import pytest

from hyperswath import Detector, Flight
from hyperswath_bench.speed.local_cluster import local_cluster
from hyperswath_core import RELEASE
from hyperswath_core.errors import HyperswathError
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.archive.scene_scorer import strips_of
from hyperswath_runtime.archive.worker import limit_mapped_pages, on_worker
from support.adaptation import relit
from support.archives import DETECT, REFERENCES, SLOW, STIM, contents, go_on, under_way
from support.commands import hyperswath, read_scores
from support.stream import until

WITH_BACKGROUND = ("stim", "scenes/long.hdr", "--background", "scenes/day2/short.hdr")


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as running:
        running.add_workers(2)
        yield running


def steps_taken(cluster):
    with cluster.client() as client:
        return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("words", [DETECT, STIM, WITH_BACKGROUND], ids=["detect", "stim", "usual"])
def test_results_are_a_single_processs(campaign, alone, cluster, tmp_path, words):
    before = steps_taken(cluster)
    hyperswath(*words, *REFERENCES, "-o", tmp_path, "--scheduler", cluster.address, cwd=campaign)
    assert contents(tmp_path) == contents(alone(*words))
    assert all(count > before[worker] for worker, count in steps_taken(cluster).items())


def test_adapted_strips_are_one_flights(adaptive_model_path, long_flight, cluster, tmp_path):
    counts = np.concatenate([long_flight.counts, relit(long_flight, lines=slice(500, 3000))])
    assert len(strips_of(counts.shape, quick=True)) > 1
    np.save(scene := tmp_path / "scene.npy", counts)
    np.save(dark := tmp_path / "dark.npy", long_flight.dark)
    np.save(white := tmp_path / "white.npy", long_flight.white)
    words = "detect", adaptive_model_path, scene, "--dark", dark, "--white", white
    hyperswath(*words, "-o", tmp_path / "one")
    hyperswath(*words, "-o", tmp_path / "many", "--scheduler", cluster.address)
    assert contents(tmp_path / "one") == contents(tmp_path / "many")
    detector = Detector.load(adaptive_model_path, dark=long_flight.dark, white=long_flight.white)
    expected, _ = Flight(detector, counts).score()
    np.testing.assert_array_equal(read_scores(tmp_path / "many", counts.shape), expected)


def test_a_bad_scene_does_not_stop_the_rest(campaign, alone, cluster, tmp_path):
    words = (*DETECT, "lost.hdr", *REFERENCES, "-o", tmp_path, "--scheduler", cluster.address)
    assert f"no file {campaign / 'lost.hdr'}" in hyperswath(*words, cwd=campaign, fails=True)
    assert contents(tmp_path) == contents(alone(*DETECT))


@pytest.mark.slow
def test_a_killed_worker_loses_nothing(campaign, alone, tmp_path):
    with local_cluster() as own:
        own.add_workers(1)
        with under_way(campaign, tmp_path, "--scheduler", own.address) as process:
            own.workers[0].kill()
            own.workers[0].wait()
            with own.client() as client:  # it held steps, or results that were not yet fetched
                assert client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
            own.add_workers(1)
            printed = go_on(process)
    assert process.returncode == 0, printed
    assert contents(tmp_path) == contents(alone(*SLOW))


@pytest.mark.slow
def test_a_run_that_lost_its_scheduler_says_so_and_goes_on_locally(campaign, alone, tmp_path):
    with local_cluster() as doomed:
        doomed.add_workers(1)
        with under_way(campaign, tmp_path, "--scheduler", doomed.address) as process:
            doomed.scheduler.kill()
            printed = go_on(process)
    assert process.returncode == 1
    assert "will go on from here" in printed
    hyperswath(*SLOW, *REFERENCES, "-o", tmp_path, cwd=campaign)
    assert contents(tmp_path) == contents(alone(*SLOW))


def test_a_worker_keeps_nothing_from_one_command_for_the_next(campaign, alone, cluster, tmp_path):
    """A damaged copy is repaired under the same size and time, and the white is replaced."""
    good, words = campaign / "scenes" / "long.img", ("detect", "model.hsw", "long.hdr", *REFERENCES)
    for name in ("model.hsw", "scenes/long.hdr", "dark.hdr", "dark.img", "white.hdr"):
        shutil.copy(campaign / name, tmp_path)
    (1.3 * np.fromfile(campaign / "white.img", "f4")).tofile(tmp_path / "white.img")
    np.fromfile(good, "u2")[::-1].tofile(tmp_path / "long.img")
    shutil.copystat(good, tmp_path / "long.img")
    hyperswath(*words, "-o", "out", "--scheduler", cluster.address, cwd=tmp_path)
    for source in (good, campaign / "white.img"):
        (tmp_path / source.name).unlink()
        shutil.copy2(source, tmp_path)
    hyperswath(*words, "-o", "out", "--scheduler", cluster.address, cwd=tmp_path)
    assert contents(tmp_path / "out") == contents(alone(*DETECT) / "long")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's maps")
@pytest.mark.parametrize("limit", [None, 1])
def test_mapped_pages_go_after_a_step_and_near_the_limit(campaign, limit):
    cube = open_scene(campaign / "scenes" / "long.hdr").cube

    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if m.path.endswith("long.img"))

    with limit_mapped_pages(limit):
        assert cube.max()
        until(lambda: resident() == 0 if limit else resident() >= cube.nbytes)
    assert resident() == 0


@pytest.mark.parametrize(
    ("release", "witness", "message"),
    [(RELEASE, "elsewhere", "same paths on every worker"), ("0.0", ".", "This is Hyperswath 0.0")],
)
def test_a_worker_with_other_files_or_another_release_takes_no_step(
    tmp_path, release, witness, message
):
    with pytest.raises(HyperswathError, match=message):
        on_worker(release, tmp_path / witness, lambda: pytest.fail("it took the step"))


@pytest.mark.slow
def test_an_address_with_no_scheduler(campaign, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for address in ("nonsense://x", f"127.0.0.1:{silent.getsockname()[1]}"):
            words = (*DETECT, "-o", tmp_path, "--scheduler", address)
            assert "No Dask scheduler" in hyperswath(*words, cwd=campaign, fails=True)
