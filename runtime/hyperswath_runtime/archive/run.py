"""Running a job on some scenes, from finding their files to writing the merged detections."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from uuid import uuid4

from hyperswath_core import RELEASE
from hyperswath_core.errors import InputError
from hyperswath_core.files import check_folder, map_paths
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.opening import SceneOptions
from hyperswath_runtime.archive.jobs import Job
from hyperswath_runtime.archive.merged_list import move_merged_aside, remove_merged, write_merged
from hyperswath_runtime.archive.pools import PROBE_FOLDER_PREFIX, StepPool, local_pool
from hyperswath_runtime.archive.receipts import key_of
from hyperswath_runtime.archive.scene_search import find_scenes
from hyperswath_runtime.archive.step_runner import SceneOutcome, StepRunner
from hyperswath_runtime.archive.steps import JobRun, SceneTask, load_job
from hyperswath_runtime.detections.record import Detections
from hyperswath_runtime.stream.recording.reader import START_FILE


class Archive:
    """The scenes of one `detect` or `stim` command, and the job to run on them.

    A single scene's results go into `output`. With several scenes, or a folder of them, each scene
    gets a subfolder there.
    """

    def __init__(
        self, job: Job, paths: Sequence[Path], scene_options: SceneOptions, output: Path
    ) -> None:
        self.job, self.scene_options, self.output = job, scene_options, output
        self.named = set(paths)
        self.several = len(paths) > 1 or paths[0].is_dir()
        self.scenes = find_scenes(paths, output, self._files_for)
        scene_options.check_for_scenes(len(self.scenes))
        check_folder(output)
        if not self.several:
            check_holds_no_recording(output)

    def run(
        self, scheduler: str | None, threads: int | None, progress: Progress = no_progress
    ) -> Generator[tuple[SceneTask, SceneOutcome], None, None]:
        """Yield each scene's task and outcome as it ends, and then write the merged detections."""
        found: dict[int, Detections] = {}
        for leftover in self.output.glob(f"{PROBE_FOLDER_PREFIX}*"):
            leftover.rmdir()
        if not self.several:
            move_merged_aside(self.output)
        with self._pool(scheduler, threads) as pool:
            tasks = self._tasks(pool)
            if pool.cores:
                load_job(tasks[0].run)  # load on this thread, so that Ctrl-C can interrupt it
            for outcome in StepRunner(tasks, pool, progress).outcomes():
                if outcome.found:
                    found[outcome.number] = outcome.found.detections
                if outcome.found and self.several and not outcome.found.earlier:
                    # The merged list is now out of date, and must not remain if this run stops.
                    remove_merged(self.output)
                yield tasks[outcome.number], outcome
        if self.several and found:
            in_order = {name: found[k] for k, name in enumerate(self.scenes) if k in found}
            write_merged(self.output, in_order)

    def _files_for(self, scene: Path) -> list[Path]:
        """List the other files that are read to score a scene, such as its dark and white."""
        files: list[Path] = []
        for settings in (self.job, self.scene_options.for_scene(scene)):
            map_paths(settings, files.append)
        return files

    def _pool(self, scheduler: str | None, threads: int | None) -> AbstractContextManager[StepPool]:
        if scheduler is None:
            return local_pool(threads, len(self.scenes))
        from hyperswath_runtime.archive.cluster import cluster_pool

        return cluster_pool(scheduler, threads, self.output)

    def _tasks(self, pool: StepPool) -> list[SceneTask]:
        key = key_of(RELEASE, self.job)
        run, tasks = JobRun(self.job, key, uuid4().hex, pool.threads, pool.cores, self.several), []
        for name, path in self.scenes.items():
            folder = self.output / name if self.several else self.output
            tasks.append(
                SceneTask(run, path, self.scene_options.for_scene(path), folder, path in self.named)
            )
        return tasks if pool.cores else [map_paths(task, Path.absolute) for task in tasks]


def check_holds_no_recording(folder: Path) -> None:
    if (folder / START_FILE).exists():
        raise InputError(f"{folder} holds a recording, whose own scores these would replace.")
