"""Running `detect` or `stim` on their scenes, with a line on the terminal for each."""

import sys
from collections.abc import Callable
from contextlib import closing

from hyperswath.terminal.progress import progress_bar
from hyperswath_core.errors import InputError
from hyperswath_runtime.archive.merged_list import merged_list
from hyperswath_runtime.archive.run import Archive
from hyperswath_runtime.archive.scene_scorer import SceneResults


def run_archive(
    archive: Archive,
    scheduler: str | None,
    threads: int | None,
    detail: Callable[[SceneResults], str] = lambda found: "",
) -> None:
    """Score the scenes and print a line for each. Raise InputError if any failed or none scored.

    `detail` returns extra text for a scene's line.
    """
    count, scored, total, failures = len(archive.scenes), 0, 0, []
    title = f"{count} scenes" if count > 1 else next(iter(archive.scenes.values())).name
    with progress_bar(title) as progress, closing(archive.run(scheduler, threads, progress)) as run:
        for task, outcome in run:
            if outcome.failure and not archive.several:
                raise InputError(outcome.failure)
            if outcome.failure:
                failures.append(str(task.path))
                print(f"Failed: {outcome.failure}", file=sys.stderr)
            if not (found := outcome.found):
                continue
            scored += 1
            total += (detections := len(found.detections))
            where = f"{'already ' if found.earlier else ''}in {task.folder}"
            print(f"{task.path}: {detections} detections{detail(found)}, {where}.", flush=True)
    if archive.several and scored:
        print(f"{total} detections in all, in {merged_list(archive.output)}.")
    if failures:
        share = f"{len(failures)} of {len(failures) + scored}"
        raise InputError(f"Scenes that failed, {share}: {', '.join(failures)}.")
    if not scored:
        raise InputError("There are only masks and pictures there, and no scene.")
