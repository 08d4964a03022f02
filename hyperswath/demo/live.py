"""`demo --live`: an endless flight, with the runtime and the service in their own processes."""

import signal
import socket
import sys
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn  # noqa: F401 - without the service's extra, fail before the training

from hyperswath.demo.steps import REFERENCES, prepare, running_command
from hyperswath_core.errors import HyperswathError
from hyperswath_core.scenes.opening import open_scene
from hyperswath_runtime.stream.client.sender import Sender

HOST = "127.0.0.1"
LINES_PER_S = 30  # slow enough to click on


def fly_live(folder: Path, seed: int, port: int) -> None:
    """Start the runtime and the service, and act as the camera. Ctrl-C or SIGTERM ends all."""
    for number in (signal.SIGINT, signal.SIGTERM):
        # Exit with SystemExit: after a KeyboardInterrupt, Popen would not wait for its child.
        signal.signal(number, lambda *_: sys.exit())
    with TemporaryDirectory() as sockets:
        with socket.create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
        prepare(folder, seed)
        lines, results = (f"ipc://{sockets}/{name}" for name in ("lines", "results"))
        listen = ("--input", lines, "--output", results)
        with (
            running_command(folder, "run", "model.hsw", *listen, *REFERENCES) as runtime,
            running_command(
                folder, "serve", "model.hsw", "--stream", results, "--port", str(port)
            ) as service,
        ):

            def check_still_running() -> None:
                if runtime.poll() is not None or service.poll() is not None:
                    raise HyperswathError("The demo stopped because one of its commands did.")

            while not _is_listening(port):
                check_still_running()
                time.sleep(0.1)
            flight = open_scene(folder / "flight.hdr")
            cube = flight.cube
            with Sender(lines, *cube.shape[1:], timeout_s=120, **vars(flight.bands)) as camera:
                camera.wait_until_ready()
                print(f"\nThe live page is at http://{HOST}:{port}/ until Ctrl-C.", flush=True)
                began = time.monotonic()
                for line in count():
                    time.sleep(max(0.0, began + line / LINES_PER_S - time.monotonic()))
                    check_still_running()
                    # Play the flight forwards and then backwards, so that the image never jumps.
                    pass_number, offset = divmod(line, len(cube))
                    camera.send(cube[-1 - offset if pass_number % 2 else offset][None])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
