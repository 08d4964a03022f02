"""`train`, which `hyperswath train` calls."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hyperswath.api.arguments import LARGEST_SEED, as_integer, user_errors
from hyperswath.api.lessons import (
    SpectraLike,
    apart_from_ground,
    as_spectra,
    first_that_reads,
    ground_among_all_classes,
    of_classes,
    with_shared_names,
)
from hyperswath.api.models import Model, ModelLike, as_model
from hyperswath.api.points import PointsLike, as_points
from hyperswath.api.scenes import SceneLike, as_scenes, with_unique_names
from hyperswath_core.errors import InputError
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.fingerprint import with_fingerprints
from hyperswath_train.recipes import recipe_named


@user_errors()
def train(
    scenes: SceneLike | Sequence[SceneLike] | None = None,
    points: PointsLike = None,
    *,
    spectrum: SpectraLike = None,
    not_target: PointsLike = None,
    add_to: ModelLike | None = None,
    classes: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    crs: str | int = "",
    position_error: float = 0,
    background: SceneLike | Sequence[SceneLike] | None = None,
    seed: int = 0,
    recipe: str = "default",
    device: str = "cpu",
    progress: Progress = no_progress,
    **scene_options: Any,
) -> Model:
    """Train a model from scenes, and from points near their targets or the targets' spectra.

    `points` is a file, (line, sample) pairs, a mask, a data frame, a dict of those by class, or a
    list of any of them. So is `not_target`. `spectrum` is a file, values for the scene's bands, a
    dict of those by class, or a list. `add_to` is a model whose lessons are kept. The other
    keywords are the command's options, and those of `open_scene`.
    """
    settings, seed = recipe_named(str(recipe)), as_integer("seed", seed, 0, LARGEST_SEED)
    earlier = None if add_to is None else as_model(add_to)
    marked = as_scenes(scenes, scene_options)
    scene_options.pop("locations", None)
    opened = with_unique_names(marked + as_scenes(background, scene_options))
    marked = opened[: len(marked)]
    if (points is not None and not marked) or (
        not opened and (not_target is not None or not earlier)
    ):
        raise InputError("There is no scene to train on; give at least one.")

    read = partial(as_points, columns=columns, crs=crs, position_error=position_error)
    names = [str(name) for name in np.atleast_1d(() if classes is None else classes)]
    read_points, read_spectra = (
        partial(read, "points", points, marked),
        partial(as_spectra, spectrum),
    )
    if spectrum is None:
        targets, spectra = [] if earlier and points is None else read_points(names), []
    elif points is None:
        targets, spectra = [], read_spectra(names)
    else:
        targets, spectra = of_classes(names, read_points, read_spectra)
    if names and points is None and spectrum is None:
        raise InputError("Classes choose among points and spectra, and none are given.")
    (targets, ground), (spectra, ground_spectra) = (
        apart_from_ground(targets),
        apart_from_ground(spectra),
    )
    if names and points is not None:
        ground = ground_among_all_classes(read_points)
    if not_target is not None:
        # Its pixels may name no scene, and its columns need not be named as the points' are.
        ground += first_that_reads(
            *(
                partial(read, "not_target", not_target, among, columns=roles)
                for among in (opened, marked or opened)
                for roles in (columns, None)
            )
        )
    if not (targets or spectra or earlier):
        raise InputError("There is no target to learn. Give a point at one, or its spectrum.")
    targets, spectra = with_shared_names(earlier.classes if earlier else (), targets, spectra)

    # Torch is slow to import, and is an extra.
    from hyperswath_train.build import build_model
    from hyperswath_train.lessons.course import Lessons

    lessons = Lessons(spectra, ground, ground_spectra, earlier, len(opened) - len(marked))
    model = build_model(opened, targets, settings, seed, device, progress, lessons)
    return Model.of(with_fingerprints(model, opened, earlier))
