"""What `detect` and `stim` share: their arguments, and running a job on the terminal."""

import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath_core.errors import InputError

if TYPE_CHECKING:
    from hyperswath_runtime.archive.run import Archive
    from hyperswath_runtime.archive.scorer import Found

Scenes = Annotated[
    list[Path], typer.Argument(metavar="SCENE...", help="Hyperspectral scenes, or folders of them.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on this Dask cluster, whose workers see these files."
    ),
]


def run_archive(
    archive: "Archive",
    scheduler: str | None,
    threads: int | None,
    detail: "Callable[[Found], str]" = lambda found: "",
) -> None:
    from hyperswath.display import progress_bar
    from hyperswath_runtime.archive.merged import merged_list

    count, scored, total, failures = len(archive.scenes), 0, 0, []
    title = f"{count} scenes" if count > 1 else next(iter(archive.scenes.values())).name
    with progress_bar(title) as progress, closing(archive.run(scheduler, threads, progress)) as run:
        for order, outcome in run:
            if outcome.failure and not archive.several:
                raise InputError(outcome.failure)
            if outcome.failure:
                failures.append(str(order.path))
                print(f"Failed: {outcome.failure}", file=sys.stderr)
            if not (found := outcome.found):
                continue
            scored += 1
            total += (detections := len(found.detections["peak"]))
            where = f"{'already ' if found.earlier else ''}in {order.folder}"
            print(f"{order.path}: {detections} detections{detail(found)}, {where}.", flush=True)
    if archive.several and scored:
        print(f"{total} detections in all, in {merged_list(archive.output)}.")
    if failures:
        share = f"{len(failures)} of {len(failures) + scored}"
        raise InputError(f"Scenes that failed, {share}: {', '.join(failures)}.")
    if not scored:
        raise InputError("There are only masks and pictures there, and no scene.")
