"""Reading what a model is to learn from: points, spectra, and marks of ground that is no target."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from hyperswath.api.arguments import as_array, as_path, is_path
from hyperswath_core.errors import InputError
from hyperswath_core.labels.marks import name_key
from hyperswath_core.labels.points import DEFAULT_CLASS, Point
from hyperswath_core.spectra.classes import choose_classes, list_names
from hyperswath_core.spectra.library import read_spectra
from hyperswath_core.spectra.spectrum import Spectrum

log = logging.getLogger(__name__)

# A path, values for the scene's bands, a dict of those by class, or a list of them.
SpectraLike = Any
Labelled = TypeVar("Labelled", Point, Spectrum)
# A point or spectrum with one of these labels stands for ground that is no target.
NO_TARGET = {
    name_key(name)
    for name in (
        "background",
        "not target",
        "not a target",
        "no target",
        "non target",
        "false alarm",
    )
}


def as_spectra(given: SpectraLike, classes: Sequence[str] = ()) -> list[Spectrum]:
    """Return the spectra, or only those that `classes` names."""
    parts = list(_parts("spectrum", given))
    arrays = [part for part in parts if isinstance(part, Spectrum)]
    paths = [part for part in parts if not isinstance(part, Spectrum)]
    if not arrays:
        return read_spectra(paths, classes) if paths else []
    spectra = arrays + (read_spectra(paths) if paths else [])
    return choose_classes(spectra, classes) if classes else spectra


def _parts(name: str, given: Any) -> Iterator[Any]:
    if is_path(given):
        yield as_path(name, given)
    elif isinstance(given, Mapping):
        for label, part in given.items():
            yield from (replace(x, name=str(label), label=str(label)) for x in as_spectra(part))
    elif isinstance(given, list | tuple) and not (given and isinstance(given[0], Real)):
        for part in given:
            yield from _parts(name, part)
    elif given is not None:
        if (rows := np.atleast_2d(as_array(name, given))).ndim > 2:
            raise InputError(
                f"`{name}` must be (bands,) or (measurements, bands), not {rows.shape}."
            )
        for row in rows.astype(float):
            yield Spectrum(DEFAULT_CLASS, DEFAULT_CLASS, row, None, "unknown", f"`{name}`")


def of_classes(
    classes: Sequence[str],
    points: Callable[[Sequence[str]], list[Point]],
    spectra: Callable[[Sequence[str]], list[Spectrum]],
) -> tuple[list[Point], list[Spectrum]]:
    """Read both points and spectra, where each of `classes` may name either."""
    for_points, for_spectra = (
        [name for name in classes if not _why_absent(read, name)] for read in (points, spectra)
    )
    for name in classes:
        if name not in for_points + for_spectra:
            reasons = [_why_absent(read, name) for read in (points, spectra)]
            raise InputError(f"No point or spectrum has the class {name!r}. {' '.join(reasons)}")
    return (
        points(for_points) if for_points or not classes else [],
        spectra(for_spectra) if for_spectra or not classes else [],
    )


def _why_absent(read: Callable[[Sequence[str]], object], name: str) -> str:
    """Return why `read` cannot give this class, or an empty text if it can."""
    try:
        with _quietly():
            read([name])
    except InputError as error:
        return str(error)
    return ""


def apart_from_ground(items: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """Return the points or spectra of targets, and those whose label says that they are none."""
    ground = [item for item in items if name_key(item.label) in NO_TARGET]
    if ground:
        labels = list_names(list(dict.fromkeys(item.label for item in ground)))
        log.info("What is labelled %s is taken to be no target.", labels)
    return [item for item in items if name_key(item.label) not in NO_TARGET], ground


def ground_among_all_classes(read: Callable[[Sequence[str]], list[Point]]) -> list[Point]:
    """Return the marks of no target, which choosing some classes would otherwise drop."""
    try:
        with _quietly():
            points = read(())
    except InputError:  # a fault in a class that was not chosen must not stop training
        return []
    return apart_from_ground(points)[1]


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep a trial reading of points from reporting them as if they were used."""
    logger = logging.getLogger("hyperswath_core.labels")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def first_that_reads(*attempts: Callable[[], list[Point]]) -> list[Point]:
    """Return the points from the first attempt that succeeds, or raise the first one's error."""
    errors = []
    for attempt in attempts:
        try:
            return attempt()
        except InputError as error:
            errors.append(error)
    raise errors[0]


def with_shared_names(
    earlier: Sequence[str], points: Sequence[Point], spectra: Sequence[Spectrum]
) -> tuple[list[Point], list[Spectrum]]:
    """Spell each class one way. What names no class joins the one class that has a name."""
    names: dict[str, str] = {}
    for label in (*earlier, *(x.label for x in points), *(x.label for x in spectra)):
        names.setdefault(name_key(label), label)
    others = [label for label in names.values() if label != DEFAULT_CLASS]
    mixed = bool(earlier) + bool(points) + bool(spectra) > 1
    if len(earlier) > 1 and DEFAULT_CLASS not in earlier and name_key(DEFAULT_CLASS) in names:
        raise InputError(
            f"The model has the classes {list_names(earlier)}. Give each new point or spectrum one "
            f"of those, or a new class that is not named {DEFAULT_CLASS!r}."
        )
    if mixed and len(others) == 1 and DEFAULT_CLASS not in earlier:
        names[name_key(DEFAULT_CLASS)] = others[0]

    def renamed(items: Sequence[Labelled]) -> list[Labelled]:
        return [replace(item, label=names[name_key(item.label)]) for item in items]

    return (renamed(points), renamed(spectra)) if mixed else (list(points), list(spectra))
