"""A job on some scenes, from their paths to the merged list of detections."""

import os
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
from hyperswath_runtime.archive.pools import WITNESS, Pool, local_pool
from hyperswath_runtime.archive.receipts import key_of
from hyperswath_runtime.archive.steps import Order, Run, load_job
from hyperswath_runtime.detection_files import Columns, of_all_scenes, write_detections
from hyperswath_runtime.stream.recorded import START

MERGED = ("detections.csv", "detections.geojson")


class Archive:
    """One scene's results go into `output`. Several scenes, or a folder, get subfolders there."""

    def __init__(self, job: Job, paths: Sequence[Path], reading: Reading, output: Path) -> None:
        self.job, self.reading, self.output = job, reading, output
        self.named = set(paths)
        self.several = len(paths) > 1 or paths[0].is_dir()
        self.scenes = find_scenes(paths, output, self._files_for)
        reading.check_for(len(self.scenes))
        self._check_output()

    def run(
        self, scheduler: str | None, threads: int | None, progress: Progress = no_progress
    ) -> Generator[tuple[Order, Outcome], None, None]:
        """Each scene as it ends. After the last, the merged detections are written."""
        found: dict[int, Columns] = {}
        for leftover in self.output.glob(f"{WITNESS}*"):
            leftover.rmdir()
        with self._pool(scheduler, threads) as pool:
            orders = self._orders(pool)
            if pool.cores:
                load_job(orders[0].run)  # on this thread, where Ctrl-C reaches it
            for outcome in Driver(orders, pool, progress).outcomes():
                if outcome.found:
                    found[outcome.number] = outcome.found.detections
                if outcome.found and self.several and not outcome.found.earlier:
                    for name in MERGED:  # they are out of date, should this run be stopped
                        (self.output / name).unlink(missing_ok=True)
                yield orders[outcome.number], outcome
        if self.several and found:
            self._merge(found)

    def _merge(self, found: dict[int, Columns]) -> None:
        names = [os.fsencode(name).decode(errors="replace") for name in self.scenes]
        numbers = sorted(found)
        labels = {"scene": [names[number] for number in numbers], "class": self.job.classes}
        write_detections(self.output, of_all_scenes([found[number] for number in numbers]), labels)

    def _check_output(self) -> None:
        """A merged list, one scene's and a flight's have one name, and none may replace another."""
        check_folder(self.output)
        if not (listed := self.output / MERGED[0]).is_file():
            return
        with listed.open("rb") as file:
            merged = file.read(6) == b"scene,"
        if (self.output / START).exists():
            raise InputError(f"{self.output} holds a recording; choose another folder.")
        if merged != self.several:
            held = "several scenes" if merged else "a single scene"
            raise InputError(f"{self.output} holds the results of {held}; choose another folder.")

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
