"""Reading the points that a program gives: files, positions, masks and data frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hyperswath.api.arguments import as_array, as_number, as_path, is_path
from hyperswath_core.errors import InputError
from hyperswath_core.labels.marks import GivenMarks, Mark, MarkSet
from hyperswath_core.labels.masks import mask_marks
from hyperswath_core.labels.points import Point, PointSource, read_mark_sets, read_points
from hyperswath_core.scenes.array_files import array_scene
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.detections.record import Detections

# A path, (line, sample) pairs, a mask, a data frame, a dict of those by class, or a list of them.
PointsLike = Any


def as_points(
    name: str,
    given: PointsLike,
    scenes: Sequence[Scene],
    classes: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    crs: str | int = "",
    position_error: float = 0,
) -> list[Point]:
    """Return the points that lie in the scenes. `name` is the argument that they were given as."""
    if not isinstance(columns or {}, Mapping):
        raise InputError("`columns` must map roles to names, as in {'class': 'material'}.")
    if not (sources := list(_sources(name, given, columns or {}))):
        raise InputError(f"`{name}` is empty; give at least one point.")
    return read_points(
        sources,
        scenes,
        classes=[str(each) for each in np.atleast_1d(() if classes is None else classes)],
        columns=columns,
        crs=str(crs or ""),
        error=as_number("position_error", position_error, 0),
    )


def _sources(name: str, given: Any, columns: Mapping[str, str]) -> Iterator[PointSource]:
    if given is None:
        return
    if is_path(given):
        yield as_path(name, given)
    elif isinstance(given, Mapping):
        for label, part in given.items():
            for source in _sources(f"{name}[{label!r}]", part, columns):
                yield _of_class(source, str(label), columns)
    elif isinstance(given, Detections):
        yield from _sources(name, [(each.line, each.sample, each.label) for each in given], columns)
    elif hasattr(given, "to_csv"):
        yield GivenMarks(name, _frame_marks(name, given, columns))
    elif isinstance(given, list | tuple) and not _is_one_array(given):
        for number, part in enumerate(given):
            yield from _sources(f"{name}[{number}]", part, columns)
    else:
        yield GivenMarks(name, _array_marks(name, given))


def _is_one_array(items: Sequence[Any]) -> bool:
    """Return whether a list holds numbers or rows of them, rather than several sets of points."""
    first = items[0] if items else None
    if isinstance(first, list | tuple) or (isinstance(first, np.ndarray) and first.ndim == 1):
        first = next(iter(first), None)
    return isinstance(first, Real)


def _array_marks(name: str, given: Any) -> list[MarkSet]:
    """Take rows of two or three values as (line, sample, class), and anything else as a mask."""
    if isinstance(given, list | tuple):
        rows = [given] if isinstance(given[0], Real) else given
    else:
        array = np.atleast_2d(as_array(name, given))
        if array.dtype == bool or array.ndim > 2 or array.shape[1] > 3:
            try:
                return mask_marks(array_scene(Path("the mask"), array, (2, 3)))
            except InputError as error:
                raise InputError(
                    f"`{name}` has the shape {array.shape}, so it is read as a mask and not as "
                    f"(line, sample) rows; but {error}"
                ) from error
        rows = array.tolist()
    marks = [_mark(name, number, row) for number, row in enumerate(rows)]
    return [MarkSet("line and sample", "pixel", marks)]


def _mark(name: str, number: int, row: Any) -> Mark:
    try:
        line, sample, *rest = row
        position = np.array([[sample, line]], float)
        if len(rest) > 1 or not np.isfinite(position).all():
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(
            f"`{name}`: point {number} must be (line, sample) or (line, sample, class), "
            f"not {row!r:.80}."
        ) from None
    label = rest[0] if rest else ""
    return Mark(f"point {number}", [position], f"{label:g}" if type(label) is float else str(label))


def _frame_marks(name: str, frame: Any, columns: Mapping[str, str]) -> list[MarkSet]:
    """Read a data frame by way of a file, so that its columns take the roles that a file's do."""
    with TemporaryDirectory() as folder:
        if getattr(frame, "crs", None):
            text, file = frame.to_crs(4326).to_json(default=str), Path(folder, "frame.geojson")
        else:
            text, file = frame.to_csv(index=False), Path(folder, "frame.csv")
        file.write_text(text, "utf-8")
        try:
            return list(read_mark_sets(file, columns))
        except InputError as error:
            raise InputError(f"{name}: {str(error).replace(str(file), 'it')}") from error


def _of_class(source: PointSource, label: str, columns: Mapping[str, str]) -> GivenMarks:
    mark_sets = read_mark_sets(source, columns) if isinstance(source, Path) else source.mark_sets
    return GivenMarks(
        source.name,
        [replace(each, marks=[replace(m, label=label) for m in each.marks]) for each in mark_sets],
    )
