import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from support.stream import until

# The demo's own training is left to the demo's test.
LIVE = """
from hyperswath import cli
from hyperswath.demo import live
live.prepare = lambda folder, seed: None
cli.main()
"""


@pytest.mark.parametrize(
    "stop",
    [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGTERM)],
    ids=["ctrl-c", "sigterm"],
)
@pytest.mark.slow
def test_one_command_starts_all_and_one_signal_ends_all(model_path, survey, tmp_path, stop):
    words = [sys.executable, "-c", LIVE, "demo", "--live", "-o", str(survey)]
    with (
        (log := tmp_path / "log").open("w") as file,
        subprocess.Popen(words, stdout=file, stderr=file, start_new_session=True) as demo,
    ):
        try:
            until(lambda: "live page" in log.read_text() or demo.poll() is not None, 300)
            address = re.search(r"The live page is at (\S+)", log.read_text())
            assert address, log.read_text()
            with httpx.Client(base_url=address[1], trust_env=False) as client:
                until(lambda: client.get("/v1/status").json()["counts"]["detections_confirmed"])
                with client.stream("GET", "/v1/feed"):
                    stop(demo.pid)
                    assert demo.wait(30) == 0
        finally:
            demo.terminate()
    assert "Traceback" not in log.read_text()
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
