"""`train`, which `hyperswath train` calls."""

from collections.abc import Mapping, Sequence
from typing import Any

from hyperswath.api.arguments import LARGEST_SEED, as_integer, user_errors
from hyperswath.api.models import Model
from hyperswath.api.points import PointsLike, as_points
from hyperswath.api.scenes import SceneLike, as_scenes, with_unique_names
from hyperswath_core.errors import InputError
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.fingerprint import with_fingerprints
from hyperswath_train.recipes import recipe_named


@user_errors()
def train(
    scenes: SceneLike | Sequence[SceneLike],
    points: PointsLike = None,
    *,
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
    """Train a model from one scene or several, and a few points near their targets.

    `points` is a file, (line, sample) pairs, a mask, a data frame, a dict of those by class, or a
    list of any of them. The keywords are the command's options, and those of `open_scene`.
    """
    settings, seed = recipe_named(str(recipe)), as_integer("seed", seed, 0, LARGEST_SEED)
    if not (marked := as_scenes(scenes, scene_options)):
        raise InputError("`scenes` is empty; give at least one scene.")
    scene_options.pop("locations", None)
    opened = with_unique_names(marked + as_scenes(background, scene_options))
    marked = opened[: len(marked)]
    targets = as_points("points", points, marked, classes, columns, crs, position_error)

    from hyperswath_train.build import build_model  # torch is slow to import, and is an extra

    model = build_model(opened, targets, settings, seed, device, progress)
    return Model.of(with_fingerprints(model, opened))
