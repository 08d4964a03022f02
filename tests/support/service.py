"""A real `hyperswath serve` process for the tests to talk to."""

import io
import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from hyperswath import Sender
from hyperswath_core.model.model_file import save_model
from support.commands import COMMAND
from support.stream import Running, running, until

NPY = "application/x-npy"


@dataclass
class Serving:
    process: subprocess.Popen
    client: httpx.Client
    runtime: Running | None = None

    @property
    def port(self):
        return self.client.base_url.port

    def get(self, path, **query):
        return self.client.get(path, params=query).raise_for_status().json()

    def post(self, route, source, accept="*/*", **query):
        """`source` is a window, an array, or the bytes of a .npy file."""
        path, headers = f"/v1/{route}", {"Accept": accept}
        if isinstance(source, dict):
            return self.client.post(path, json=source, headers=headers, params=query)
        content = npy(source) if isinstance(source, np.ndarray) else source
        headers["Content-Type"] = NPY
        return self.client.post(path, content=content, headers=headers, params=query)

    def scores(self, route, source):
        return array(self.post(route, source, NPY))

    def put_model(self, content):
        headers = {"Content-Type": "application/octet-stream"}
        return self.client.put("/v1/model", content=content, headers=headers)

    def status(self, **wanted):
        """The first status in which these fields have these values."""

        def matching():
            status = self.get("/v1/status")
            return wanted.items() <= status.items() and status

        return until(matching)

    def camera(self, flight, **options):
        shape, centres = flight.counts.shape[1:], flight.wavelength_nm
        return Sender(self.runtime.input, *shape, wait=True, wavelength_nm=centres, **options)

    def holds(self, camera):
        """Wait until all that the camera has sent is in the buffer."""

        def caught_up():
            held = self.client.get("/v1/buffer").json()
            ours = held.get("stream") == camera.start.stream
            return ours and held["line"] + held["lines"] == camera.line and held

        return until(caught_up)

    def fly(self, flight):
        """Send the whole flight, and wait until each detection has its verdict."""
        with self.camera(flight) as camera:
            camera.send(flight.counts)
        self.holds(camera)
        number = self.status(state="ended")["stream_number"]

        def judged():
            found = self.get("/v1/detections", limit=500)["detections"]
            found = [row for row in found if row["stream_number"] == number]
            return all(row["verdict"] != "pending" for row in found) and found

        return until(judged)


@contextmanager
def serving(model, *options, token=""):
    """At the end, it has to stop cleanly and to have logged no traceback."""
    words = list(map(str, [*COMMAND, "serve", model, "--port", 0, *options]))
    environment = os.environ | {"HYPERSWATH_TOKEN": token}
    with (
        TemporaryDirectory() as folder,
        (log := Path(folder, "log")).open("w") as file,
        subprocess.Popen(words, stdout=file, stderr=file, env=environment) as process,
    ):
        try:
            until(lambda: "Serving" in log.read_text() or process.poll() is not None, 300)
            address = re.search(r"Serving on (\S+)", log.read_text())
            assert address, log.read_text()
            with httpx.Client(base_url=address[1], timeout=60, trust_env=False) as client:
                yield Serving(process, client)
            if process.poll() is None:
                process.terminate()
                assert process.wait(30) == 0, log.read_text()
            assert "Traceback" not in log.read_text(), log.read_text()
        finally:
            process.kill()


@contextmanager
def onboard(model, survey, buffer_mb=16):
    """A lossless runtime for the survey's raw counts, and a service that hears it."""
    references = "--dark", survey / "dark.hdr", "--white", survey / "white.hdr"
    with (
        running(model, "--lossless", *references) as runtime,
        serving(model, "--stream", runtime.output, "--buffer-mb", buffer_mb) as service,
    ):
        service.runtime = runtime
        service.status(state="waiting")
        yield service


def memory(size):
    return np.zeros(size, np.uint8)


def npy(cube):
    np.save(file := io.BytesIO(), cube)
    return file.getvalue()


def array(answer):
    assert answer.status_code == 200, answer.text
    return np.load(io.BytesIO(answer.content))


def refusal(answer):
    return answer.status_code, answer.json()["error"]


def changed(model, path, **changes):
    save_model(replace(model, **changes), path)
    return path
