"""Starts a local Dask scheduler and workers, each as its own process, as a user would."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client

from hyperswath_core.errors import HyperswathError

START_S = 60  # seconds to wait for the scheduler or the workers to start


@dataclass
class Cluster:
    """A running scheduler and its workers. Closing `stack` kills them."""

    folder: Path
    stack: ExitStack

    def __post_init__(self) -> None:
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        deadline = time.monotonic() + START_S
        while not (file.exists() and file.read_text().endswith("}")):
            if time.monotonic() > deadline or self.scheduler.poll() is not None:
                raise HyperswathError(f"The Dask scheduler did not start: {self.log()}")
            time.sleep(0.05)
        self.address: str = json.loads(file.read_text())["address"]
        self.workers: list[subprocess.Popen[bytes]] = []

    def add_workers(self, count: int) -> None:
        """Start workers with one thread each. A worker that is killed is not restarted."""
        arguments = ("worker", self.address, "--nthreads", "1", "--no-nanny")
        self.workers += [self._start(*arguments) for _ in range(count)]
        with self.client() as client:
            client.wait_for_workers(sum(one.poll() is None for one in self.workers), START_S)

    def client(self) -> Client:
        return Client(self.address, set_as_default=False)

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def _start(self, *arguments: str) -> subprocess.Popen[bytes]:
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        with (self.folder / "log").open("ab") as log:
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process


@contextmanager
def local_cluster() -> Iterator[Cluster]:
    with TemporaryDirectory() as folder, ExitStack() as stack:
        yield Cluster(Path(folder), stack)
