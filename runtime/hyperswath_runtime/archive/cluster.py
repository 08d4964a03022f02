"""Running the steps on a Dask cluster whose workers see the same files as this process."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, KilledWorker, Security
from distributed.client import ClosedClientError
from distributed.comm.core import connect

from hyperswath_core import RELEASE
from hyperswath_core.errors import HyperswathError, InputError
from hyperswath_core.files import make_folder
from hyperswath_runtime.archive.attempts import StepResult
from hyperswath_runtime.archive.pools import PROBE_FOLDER_PREFIX, StepPool
from hyperswath_runtime.archive.steps import clear_caches
from hyperswath_runtime.archive.worker import on_worker

log = logging.getLogger(__name__)

CONNECT_S = 10


@contextmanager
def cluster_pool(address: str, threads: int | None, output: Path) -> Iterator[StepPool]:
    """Connect to the Dask scheduler at `address`, and yield a pool that runs steps there.

    Each step occupies one of a worker's threads, and by default starts no others. The workers look
    for a temporary probe folder in `output`, to check that they see the same files.
    """
    try:
        asyncio.run(asyncio.wait_for(_check_listening(address), CONNECT_S))
        client = Client(address, timeout=CONNECT_S, set_as_default=False, name="hyperswath")
    except (OSError, ValueError, TypeError, asyncio.TimeoutError) as error:
        reason = f": {error}" if str(error) else ""
        raise InputError(f"No Dask scheduler answers at {address}{reason}.") from error
    with client:
        _check_installed(client)
        make_folder(output)
        with TemporaryDirectory(prefix=PROBE_FOLDER_PREFIX, dir=output.absolute()) as probe_folder:
            cluster = _Cluster(client, address, Path(probe_folder))
            yield StepPool(cluster.submit, cluster.take, cluster.slots, threads or 1, 0)
        with suppress(OSError):  # a worker may be leaving
            client.run(clear_caches, on_error="ignore")


async def _check_listening(address: str) -> None:
    """Open and close a connection, to check that a Dask process listens at the address.

    A `Client` would wait for ever if something else listened there, such as the dashboard.
    """
    comm = await connect(address, **Security().get_connection_args("client"))
    await comm.close()


def _check_installed(client: Client) -> None:
    """Check that Hyperswath is installed on the workers and on the scheduler.

    The scheduler needs it because it unpickles each step.
    """
    for where, run in (("the scheduler", client.run_on_scheduler), ("every worker", client.run)):
        try:
            run(resolve_name, f"{__package__}.worker:RELEASE")
        except (ImportError, AttributeError):
            raise HyperswathError(f"Install Hyperswath {RELEASE} where {where} runs.") from None


class _Cluster:
    def __init__(self, client: Client, address: str, probe_folder: Path) -> None:
        self._client, self._address, self._probe_folder = client, address, probe_folder
        self._slots, self._slots_checked_at = 1, -float("inf")

    def submit(self, step: Callable[[], StepResult]) -> Any:
        with self._report_lost_scheduler():
            return self._client.submit(
                partial(on_worker, RELEASE, self._probe_folder, step), pure=False
            )

    def take(self, future: Any) -> StepResult:
        try:
            with self._report_lost_scheduler():
                done: StepResult = future.result()
        except KilledWorker:
            advice = "If their logs blame memory, raise their --memory-limit."
            return StepResult(failure=f"worker after worker died on it. {advice}", died=True)
        return done

    def slots(self) -> int:
        """Return the number of worker threads, asking again each second as workers come and go."""
        if time.monotonic() > self._slots_checked_at + 1:
            with self._report_lost_scheduler():
                slots = sum(self._client.nthreads().values())
            if self._slots and not slots:
                log.warning("Waiting for a worker to join %s.", self._address)
            self._slots, self._slots_checked_at = slots, time.monotonic()
        return max(1, self._slots)

    @contextmanager
    def _report_lost_scheduler(self) -> Iterator[None]:
        try:
            yield
        except (CancelledError, ClosedClientError, OSError) as error:
            raise HyperswathError(
                f"The scheduler at {self._address} was lost, or cancelled the work. The same "
                "command will go on from here."
            ) from error
