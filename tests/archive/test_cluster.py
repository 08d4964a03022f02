"""Many scenes on a Dask cluster of separate processes."""

import socket

import psutil
import pytest

from archive_helpers import DETECT, REFERENCES, SLOW, STIM, contents, under_way
from helpers import hyperswath
from hyperswath_bench.local_cluster import local_cluster
from hyperswath_core.errors import HyperswathError
from hyperswath_runtime.archive.worker import on_worker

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


def test_a_bad_scene_does_not_stop_the_rest(campaign, alone, cluster, tmp_path):
    words = (*DETECT, "lost.hdr", *REFERENCES, "-o", tmp_path, "--scheduler", cluster.address)
    assert f"no file {campaign / 'lost.hdr'}" in hyperswath(*words, cwd=campaign, fails=True)
    assert contents(tmp_path) == contents(alone(*DETECT))


def test_a_killed_worker_loses_nothing(campaign, alone, cluster, tmp_path):
    with under_way(campaign, tmp_path, "--scheduler", cluster.address) as process:
        cluster.workers[0].kill()
        printed, _ = process.communicate(timeout=120)
    assert process.returncode == 0, printed
    assert contents(tmp_path) == contents(alone(*SLOW))


def test_a_run_that_lost_its_scheduler_says_so_and_goes_on_locally(campaign, alone, tmp_path):
    with local_cluster() as doomed:
        doomed.add_workers(1)
        with under_way(campaign, tmp_path, "--scheduler", doomed.address) as process:
            doomed.scheduler.kill()
            printed, _ = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "will go on from here" in printed
    assert "Traceback" not in printed
    hyperswath(*SLOW, *REFERENCES, "-o", tmp_path, cwd=campaign)
    assert contents(tmp_path) == contents(alone(*SLOW))


def test_a_worker_does_not_keep_a_scenes_pages(campaign, cluster, tmp_path):
    hyperswath(*DETECT, *REFERENCES, "-o", tmp_path, "--scheduler", cluster.address, cwd=campaign)
    for worker in (one for one in cluster.workers if one.poll() is None):
        maps = psutil.Process(worker.pid).memory_maps()
        assert [one.rss for one in maps if one.path.endswith("long.img")] == [0]


def test_a_worker_that_does_not_see_the_results_folder_writes_nothing(tmp_path):
    with pytest.raises(HyperswathError, match="same paths on every worker"):
        on_worker(tmp_path / "elsewhere", lambda: pytest.fail("it took the step"))


def test_an_address_with_no_scheduler(campaign, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address in ("nonsense://x", f"127.0.0.1:{unheard.getsockname()[1]}"):
            words = (*DETECT, "-o", tmp_path, "--scheduler", address)
            assert "No Dask scheduler" in hyperswath(*words, cwd=campaign, fails=True)
