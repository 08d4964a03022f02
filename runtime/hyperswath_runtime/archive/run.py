"""A job on some scenes, from their paths to the merged list of detections."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from importlib.metadata import version
from pathlib import Path

from hyperswath_core.files import with_paths
from hyperswath_core.open_scene import Reading
from hyperswath_core.tiling import Progress, no_progress
from hyperswath_runtime.archive.driver import Driver, Outcome
from hyperswath_runtime.archive.finding import find_scenes
from hyperswath_runtime.archive.jobs import Job
from hyperswath_runtime.archive.pools import Pool, local_pool
from hyperswath_runtime.archive.receipts import key_of
from hyperswath_runtime.archive.steps import Order
from hyperswath_runtime.detection_files import of_all_scenes, write_detections


class Archive:
    """One scene's results go into `output`. Several scenes, or a folder, get subfolders there."""

    def __init__(self, job: Job, paths: Sequence[Path], reading: Reading, output: Path) -> None:
        self.job, self.reading, self.output = job, reading, output
        self.several = len(paths) > 1 or paths[0].is_dir()
        self.scenes = find_scenes(paths, output, self._files_for)
        reading.check_for(len(self.scenes))

    def run(
        self, scheduler: str | None, threads: int | None, progress: Progress = no_progress
    ) -> Iterator[tuple[Order, Outcome]]:
        """Each scene as it ends. After the last, the merged detections are written."""
        found = {}
        with self._pool(scheduler, threads) as pool:
            orders = self._orders(pool)
            for outcome in Driver(orders, pool, progress).outcomes():
                if outcome.found:
                    found[outcome.number] = outcome.found.detections
                yield orders[outcome.number], outcome
        if self.several and found:
            names, numbers = list(self.scenes), sorted(found)
            merged = of_all_scenes([found[number] for number in numbers])
            labels = {"scene": [names[number] for number in numbers], "class": self.job.classes}
            write_detections(self.output, merged, labels)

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
        key, orders = key_of(version("hyperswath"), self.job), []
        for name, path in self.scenes.items():
            folder = self.output / name if self.several else self.output
            reading = self.reading.for_scene(path)
            orders.append(Order(self.job, key, path, reading, folder, pool.threads, self.several))
        return orders if pool.local else [with_paths(order, Path.absolute) for order in orders]
