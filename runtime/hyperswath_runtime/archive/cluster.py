"""Taking the steps on a Dask cluster whose workers see the same files as we do."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from hyperswath_core.errors import HyperswathError, InputError
from hyperswath_core.files import make_folder
from hyperswath_runtime.archive.attempts import Attempt
from hyperswath_runtime.archive.pools import Pool
from hyperswath_runtime.archive.worker import on_worker

log = logging.getLogger(__name__)

CONNECT_S = 10


@contextmanager
def cluster_pool(address: str, threads: int | None, output: Path) -> Iterator[Pool]:
    """A step takes one of a worker's threads, and by default uses no more."""
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False, name="hyperswath")
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from error
    make_folder(output)
    with client, TemporaryDirectory(prefix=".shared-", dir=output.absolute()) as witness:
        _check_releases(client)
        cluster = _Cluster(client, address, Path(witness))
        yield Pool(cluster.submit, cluster.take, cluster.slots, threads or 1, False)


def _check_releases(client: Client) -> None:
    """The scheduler unpacks each step, so it needs Hyperswath too."""
    try:
        found = client.run(version, "hyperswath")
        found["the scheduler"] = client.run_on_scheduler(version, "hyperswath")
    except PackageNotFoundError:
        raise HyperswathError(
            "Install Hyperswath where the scheduler and every worker run."
        ) from None
    for name, theirs in found.items():
        if theirs != (ours := version("hyperswath")):
            raise HyperswathError(f"This is Hyperswath {ours}, and {name} has {theirs}.")


class _Cluster:
    def __init__(self, client: Client, address: str, witness: Path) -> None:
        self._client, self._address, self._witness = client, address, witness
        self._slots, self._asked = 1, -float("inf")

    def submit(self, step: Callable[[], Attempt]) -> Any:
        with self._connected():
            return self._client.submit(partial(on_worker, self._witness, step), pure=False)

    def take(self, future: Any) -> Attempt:
        try:
            with self._connected():
                done: Attempt = future.result()
        except KilledWorker as error:
            return Attempt(failure=f"{error.allowed_failures + 1} workers died while scoring it.")
        return done

    def slots(self) -> int:
        """Workers come and go, so this asks again each second."""
        if time.monotonic() > self._asked + 1:
            with self._connected():
                slots = sum(self._client.nthreads().values())
            if self._slots and not slots:
                log.warning("Waiting for a worker to join %s.", self._address)
            self._slots, self._asked = slots, time.monotonic()
        return max(1, self._slots)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except (CancelledError, ClosedClientError, OSError) as error:
            raise HyperswathError(
                f"The scheduler at {self._address} was lost, or cancelled the work. The same "
                "command will go on from here."
            ) from error
