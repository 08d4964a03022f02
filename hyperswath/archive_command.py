"""What `detect` and `stim` share: their arguments, and running a job on the terminal."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperswath_core.errors import InputError

if TYPE_CHECKING:
    from hyperswath_runtime.archive.jobs import Found
    from hyperswath_runtime.archive.run import Archive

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

    count, total, failures = len(archive.scenes), 0, []
    title = f"{count} scenes" if count > 1 else next(iter(archive.scenes.values())).name
    with progress_bar(title) as progress:
        for order, outcome in archive.run(scheduler, threads, progress):
            if not (found := outcome.found):
                failures.append(outcome.failure)
                if archive.several:
                    print(f"Failed: {outcome.failure}", file=sys.stderr)
                continue
            total += (detections := len(found.detections["peak"]))
            where = f"{'already ' if found.earlier else ''}in {order.folder}"
            print(f"{order.path}: {detections} detections{detail(found)}, {where}.", flush=True)
    if archive.several and len(failures) < count:
        print(f"{total} detections in all, in {archive.output / 'detections.csv'}.")
    if failures:
        heading = f"{len(failures)} of the {count} scenes failed:\n" if archive.several else ""
        raise InputError(heading + "\n".join(failures))
