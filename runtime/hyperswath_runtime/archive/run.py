"""A job on some scenes, from their paths to the merged list of detections."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from uuid import uuid4

from hyperswath_core import RELEASE
from hyperswath_core.errors import InputError
from hyperswath_core.files import check_folder, with_paths
from hyperswath_core.open_scene import Reading
from hyperswath_core.tiling import Progress, no_progress
from hyperswath_runtime.archive.driver import Driver, Outcome
from hyperswath_runtime.archive.finding import find_scenes
from hyperswath_runtime.archive.jobs import Job
from hyperswath_runtime.archive.merged import move_merged_aside, remove_merged, write_merged
from hyperswath_runtime.archive.pools import WITNESS, Pool, local_pool
from hyperswath_runtime.archive.receipts import key_of
from hyperswath_runtime.archive.steps import Order, Run, load_job
from hyperswath_runtime.detection_files import Columns
from hyperswath_runtime.stream.recorded import START


class Archive:
    """One scene's results go into `output`. Several scenes, or a folder, get subfolders there."""

    def __init__(self, job: Job, paths: Sequence[Path], reading: Reading, output: Path) -> None:
        self.job, self.reading, self.output = job, reading, output
        self.named = set(paths)
        self.several = len(paths) > 1 or paths[0].is_dir()
        self.scenes = find_scenes(paths, output, self._files_for)
        reading.check_for(len(self.scenes))
        check_folder(output)
        if not self.several and (output / START).exists():
            raise InputError(f"{output} holds a recording, whose own scores these would replace.")

    def run(
        self, scheduler: str | None, threads: int | None, progress: Progress = no_progress
    ) -> Generator[tuple[Order, Outcome], None, None]:
        """Each scene as it ends. After the last, the merged detections are written."""
        found: dict[int, Columns] = {}
        for leftover in self.output.glob(f"{WITNESS}*"):
            leftover.rmdir()
        if not self.several:
            move_merged_aside(self.output)
        with self._pool(scheduler, threads) as pool:
            orders = self._orders(pool)
            if pool.cores:
                load_job(orders[0].run)  # on this thread, where Ctrl-C reaches it
            for outcome in Driver(orders, pool, progress).outcomes():
                if outcome.found:
                    found[outcome.number] = outcome.found.detections
                if outcome.found and self.several and not outcome.found.earlier:
                    remove_merged(self.output)  # it is out of date, should this run be stopped
                yield orders[outcome.number], outcome
        if self.several and found:
            in_order = {name: found[k] for k, name in enumerate(self.scenes) if k in found}
            write_merged(self.output, in_order, self.job.classes)

    def _files_for(self, scene: Path) -> list[Path]:
        files: list[Path] = []
        for settings in (self.job, self.reading.for_scene(scene)):
            with_paths(settings, files.append)
        return files

    def _pool(self, scheduler: str | None, threads: int | None) -> AbstractContextManager[Pool]:
        if scheduler is None:
            return local_pool(threads, len(self.scenes))
        from hyperswath_runtime.archive.cluster import cluster_pool

        return cluster_pool(scheduler, threads, self.output)

    def _orders(self, pool: Pool) -> list[Order]:
        key = key_of(RELEASE, self.job)
        run, orders = Run(self.job, key, uuid4().hex, pool.threads, pool.cores, self.several), []
        for name, path in self.scenes.items():
            folder = self.output / name if self.several else self.output
            orders.append(
                Order(run, path, self.reading.for_scene(path), folder, path in self.named)
            )
        return orders if pool.cores else [with_paths(order, Path.absolute) for order in orders]
