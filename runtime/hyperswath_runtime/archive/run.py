"""A job on some scenes, from their paths to the merged list of detections."""

import os
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from hyperswath_core import RELEASE
from hyperswath_core.errors import InputError
from hyperswath_core.files import with_paths
from hyperswath_core.open_scene import Reading
from hyperswath_core.tiling import Progress, no_progress
from hyperswath_runtime.archive.driver import Driver, Outcome
from hyperswath_runtime.archive.finding import find_scenes
from hyperswath_runtime.archive.jobs import Job
from hyperswath_runtime.archive.pools import Pool, local_pool
from hyperswath_runtime.archive.receipts import key_of
from hyperswath_runtime.archive.steps import Order, load_job
from hyperswath_runtime.detection_files import of_all_scenes, write_detections


class Archive:
    """One scene's results go into `output`. Several scenes, or a folder, get subfolders there."""

    def __init__(self, job: Job, paths: Sequence[Path], reading: Reading, output: Path) -> None:
        self.job, self.reading, self.output = job, reading, output
        self.several = len(paths) > 1 or paths[0].is_dir()
        self.scenes = find_scenes(paths, output, self._files_for)
        reading.check_for(len(self.scenes))
        self._check_output()

    def run(
        self, scheduler: str | None, threads: int | None, progress: Progress = no_progress
    ) -> Generator[tuple[Order, Outcome], None, None]:
        """Each scene as it ends. After the last, the merged detections are written."""
        found = {}
        with self._pool(scheduler, threads) as pool:
            orders = self._orders(pool)
            if pool.cores:
                load_job(orders[0])  # on this thread, where Ctrl-C reaches it
            for outcome in Driver(orders, pool, progress).outcomes():
                if outcome.found:
                    found[outcome.number] = outcome.found.detections
                yield orders[outcome.number], outcome
        if self.several and found:
            names = [os.fsencode(name).decode(errors="replace") for name in self.scenes]
            numbers = sorted(found)
            merged = of_all_scenes([found[number] for number in numbers])
            labels = {"scene": [names[number] for number in numbers], "class": self.job.classes}
            write_detections(self.output, merged, labels)

    def _check_output(self) -> None:
        """A merged list and one scene's have the same name, and neither may replace the other."""
        listed = self.output / "detections.csv"
        if not listed.is_file():
            return
        with listed.open("rb") as file:
            merged = file.read(6) == b"scene,"
        if merged != self.several and (merged or (self.output / "scores.hdr").exists()):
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
        key, orders = key_of(RELEASE, self.job), []
        for name, path in self.scenes.items():
            folder = self.output / name if self.several else self.output
            reading = self.reading.for_scene(path)
            orders.append(
                Order(self.job, key, path, reading, folder, pool.threads, pool.cores, self.several)
            )
        return orders if pool.cores else [with_paths(order, Path.absolute) for order in orders]
