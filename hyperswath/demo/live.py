"""The demo's flight without end, with the runtime and the service in their own processes."""

import signal
import socket
import sys
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn  # noqa: F401 - without the service's extra, fail before the training

from hyperswath.demo.steps import REFERENCES, prepare, started
from hyperswath_core.errors import HyperswathError
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stream.client.sender import Sender

HOST = "127.0.0.1"
LINES_PER_S = 30  # slow enough to click on


def fly_live(folder: Path, seed: int, port: int) -> None:
    """This process is the camera. Ctrl-C or SIGTERM ends all three."""
    for number in (signal.SIGINT, signal.SIGTERM):
        # After a KeyboardInterrupt, Popen would not wait for the others to end.
        signal.signal(number, lambda *_: sys.exit())
    with TemporaryDirectory() as sockets:
        with socket.create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
        prepare(folder, seed)
        lines, results = (f"ipc://{sockets}/{name}" for name in ("lines", "results"))
        listen = ("--input", lines, "--output", results)
        with (
            started(folder, "run", "model.hsw", *listen, *REFERENCES) as runtime,
            started(folder, "serve", "model.hsw", "--stream", results, "--port", str(port)) as page,
        ):

            def check() -> None:
                if runtime.poll() is not None or page.poll() is not None:
                    raise HyperswathError("The demo stopped because one of its commands did.")

            while not _is_listening(port):
                check()
                time.sleep(0.1)
            flight = open_scene(folder / "flight.hdr")
            cube = flight.cube
            with Sender(lines, *cube.shape[1:], timeout_s=120, **vars(flight.bands)) as camera:
                camera.wait_until_ready()
                print(f"\nThe live page is at http://{HOST}:{port}/ until Ctrl-C.", flush=True)
                began = time.monotonic()
                for line in count():
                    time.sleep(max(0.0, began + line / LINES_PER_S - time.monotonic()))
                    check()
                    # Up and down the flight, so that the ground has no seam.
                    back, at = divmod(line, len(cube))
                    camera.send(cube[-1 - at if back % 2 else at][None])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
